"""Models with loops, as people write them. Each is `f(x, d)`, on the data of `compiling`."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from compiler.compiling import COLUMNS
from scipy import special, stats

FRAME = pd.DataFrame({"y": COLUMNS["y"], "event": COLUMNS["event"]})
VISITS = FRAME.assign(day=pd.date_range("2020", periods=37), dose=np.float32(0.1), arm=np.int8(1))
SETTINGS = {"scale": 2.0, "weights": [1, 2, 3]}
PRIOR = stats.gamma(2, scale=3)
DOSES = [(0.5 * k, 1.0 + k % 3) for k in range(20)]
GAPS = [float("nan") if k % 7 == 3 else math.sin(k) for k in range(40)]


def garch(x, d):
    variance, total = 0.25, 0
    for y in d.y:
        total += stats.norm.logpdf(y, x[0], np.sqrt(variance))
        variance = np.exp(x[1]) + special.expit(x[2]) * (y - x[0]) ** 2 + 0.5 * variance
    return total


def garch_in_an_array(x, d):
    r = d.long * 1e150
    variance = np.full(len(r), r.var())
    for t in range(1, len(r)):
        variance[t] = np.exp(x[0]) + x[1] ** 2 * r[t - 1] ** 2 + 0.5 * variance[t - 1]
    return stats.norm.logpdf(r, x[2], np.sqrt(variance)).mean()


def egarch_in_a_list(x, d):
    logs = [0.0]
    for y in d.y[:-1]:
        shock = y / math.exp(logs[-1] / 2)
        logs.append(0.1 * x[0] + 0.5 * logs[-1] + 0.1 * math.tanh(x[1] * shock))
    return stats.norm.logpdf(d.y, 0, np.exp(np.array(logs) / 2)).sum()


def arma(x, d):
    errors = np.zeros(d.n)
    for t in range(3, d.n):
        mean = x[0] + x[1:3] @ d.y[t - 1 : t - 3 : -1]
        errors[t] = d.y[t] - mean - np.tanh(x[3]) * errors[t - 1] - 0.1 * errors[t - 2 : t].sum()
    return -errors @ errors


def arma_with_lags_in_a_list(x, d):
    lags, total = [0.0, 0.0, 0.0], 0.0
    for y in d.y:
        error = y - sum(0.2 * np.tanh(w) * e for w, e in zip(x[:3], lags, strict=True))
        lags = [error] + lags[:-1]  # noqa: RUF005
        total -= error**2
    return total


def holt_winters(x, d):
    alpha, beta, gamma = special.expit(x[:3])
    level, trend, seasons, forecasts = d.y[0], x[3], list(d.y[:4] - d.y[:4].mean()), []
    for t, y in enumerate(d.y):
        forecasts.append(level + trend + seasons[t % 4])
        level, before = alpha * (y - seasons[t % 4]) + (1 - alpha) * (level + trend), level
        trend = beta * (level - before) + (1 - beta) * trend
        seasons[t % 4] = gamma * (y - level) + (1 - gamma) * seasons[t % 4]
    return -np.mean((d.y - forecasts) ** 2)


def holt_winters_that_appends(x, d):
    level, seasons, total = 0, [0.1 * k for k in range(4)], 0
    for t in range(d.n):
        total += (d.y[t] - level - seasons[t]) ** 2
        level += special.expit(x[0]) * (d.y[t] - seasons[-4] - level)
        seasons.append(special.expit(x[1]) * (d.y[t] - level) + 0.3 * seasons[t])
    return total + seasons[-1] + len(seasons)


def local_level_with_gaps(x, d):
    mean, variance, total = x[0], 10.0, 0.0
    for y in GAPS:
        variance += np.exp(x[1])
        if math.isnan(y):
            continue
        spread = variance + np.exp(x[2])
        total -= 0.5 * (math.log(spread) + (y - mean) ** 2 / spread)
        mean += variance / spread * (y - mean)
        variance *= 1 - variance / spread
    return total


def kalman_filter(x, d):
    move, look = np.array([[1, 1], [0, np.tanh(x[0])]]), np.array([[1.0, 0.0], [0.5, 1.0]])
    state, spread, total = np.zeros(2), np.eye(2), 0.0
    for row in d.design[:, :2]:
        state = move @ state
        spread = move @ spread @ move.T + np.diag(np.exp(x[1:3]))
        error, doubt = row - look @ state, look @ spread @ look.T + np.exp(x[3]) * np.eye(2)
        total += stats.multivariate_normal.logpdf(error, cov=doubt)
        gain = spread @ look.T @ np.linalg.inv(doubt)
        state += gain @ error
        spread -= gain @ look @ spread
    return total


def kalman_filter_that_updates_first(x, d):
    move, state, spread, total = np.array([[1, 1], [0, 0.9]]), np.zeros(2), np.eye(2), 0
    for y in GAPS:
        if not np.isnan(y):
            error, doubt = y - state[0], spread[0, 0] + np.exp(x[0])
            state += spread[0] / doubt * error
            spread -= np.outer(spread[0], spread[0]) / doubt
            total += stats.norm.logpdf(error, 0, np.sqrt(doubt))
        state = move @ state
        spread = move @ spread @ move.T + np.diag(np.exp(x[1:3]))
    return total


def forward_algorithm_in_a_table(x, d):
    moves, table = special.softmax(x.reshape(2, 2), axis=1), np.empty((d.n, 2))
    table[0] = stats.norm.logpdf(d.y[0], x[:2])
    for t in range(1, d.n):
        for j in range(2):
            table[t, j] = special.logsumexp(table[t - 1] + np.log(moves[:, j]))
        table[t] += stats.norm.logpdf(d.y[t], x[:2])
    return special.logsumexp(table[-1])


def sir(x, d):
    s, i, r = [990], [10], [0]
    for _ in range(d.n - 1):
        infected = min(special.expit(x[0]) * s[-1] * i[-1] / 1000, s[-1])
        recovered = max(0, special.expit(x[1]) * i[-1])
        s.append(s[-1] - infected)
        i.append(i[-1] + infected - recovered)
        r.append(r[-1] + recovered)
    return stats.poisson.logpmf(d.group, np.array(i) + 1).sum() / 100 + r[-1] / 100


def sir_by_runge_kutta(x, d):
    def change(state):
        s, i, _ = state
        return np.array([-x[0] * s * i, x[0] * s * i - x[1] ** 2 * i, x[1] ** 2 * i])

    state, states = np.array([0.99, 0.01, 0]), []
    for _ in d.y:
        for _ in range(20):
            state = state + 0.01 * change(state + 0.005 * change(state))
        states.append(state)
    return np.array(states)[:, 1] @ d.t


def renewal(x, d):
    weights, cases = special.softmax(x[0] * np.arange(9.0) / 9), np.ones(90)
    for t in range(1, 90):
        cases[t] = 0.5 + np.tanh(x[1]) * sum(
            cases[t - s] * weights[s - 1] for s in range(1, min(t, 9) + 1)
        )
    return cases.mean()


def newton(x, d):
    total = 0.0
    for mean_anomaly in d.t:
        angle, eccentricity = mean_anomaly, 0.8 * special.expit(x[0])
        for _ in range(50):
            step = (angle - eccentricity * np.sin(angle) - mean_anomaly) / (
                1 - eccentricity * np.cos(angle)
            )
            angle -= step
            if abs(step) < 1e-12:
                break
        else:
            return -np.inf
        total += x[1] * np.cos(angle)
    return total


def _root(function, guess):
    while True:
        value = function(guess)
        if abs(value) < 1e-13:
            return guess
        guess = guess - value * 1e-4 / (function(guess + 1e-4) - value)


def root_with_a_return(x, d):
    return _root(lambda v: v**3 + v - x[0], 1.0) * x[1]


def newton_on_a_column(x, d):
    angles, change = d.t.copy(), 1.0
    while change > 1e-13:
        new = d.t + 0.3 * np.tanh(x[0]) * np.sin(angles)
        change, angles = np.max(np.abs(new - angles)), new
    return new @ d.y


def repeated_doses(x, d):
    predicted = np.zeros(d.n)
    for i, t in enumerate(d.t):
        for time, amount in DOSES:
            if time > t:
                break
            predicted[i] += amount * np.exp(x[1] - np.exp(x[0]) * (t - time))
    return -np.mean((predicted - d.y) ** 2)


def capture_recapture(x, d):
    survive, catch = special.expit(x[:2])
    histories, total = d.grid > 0.5, 0.0
    unseen = np.ones(23)
    for t in reversed(range(22)):
        unseen[t] = 1 - survive + survive * (1 - catch) * unseen[t + 1]
    firsts, lasts = histories.argmax(1), 22 - histories[:, ::-1].argmax(1)
    for history, first, last in zip(histories, firsts, lasts, strict=True):
        for t in reversed(range(first + 1, last + 1)):
            total += np.log(survive) + np.log(catch if history[t] else 1 - catch)
        total += np.log(unseen[last])
    return total


def panel(x, d):
    levels = np.zeros(d.grid.shape)
    for i in range(19):
        levels[i, 0] = x[0]
        for t in range(1, 23):
            levels[i, t] = np.tanh(x[1]) * levels[i, t - 1] + x[2] * d.grid[i, t]
    return np.sum(levels**2)


def panel_by_columns(x, d):
    levels = np.ones(d.grid.shape)
    for j in range(23):
        for t in range(1, 19):
            levels[t][j] = np.tanh(x[1] * levels[t - 1][j]) + x[2] * d.grid[t, j]
        levels[0, j] = levels[:, j].mean()
    return np.sum(levels**2)


def ratings(x, d):
    rating, total = np.zeros(100), 0.0
    for home, away, score in zip(d.sorted_group, d.sorted_group[::-1] * 9, d.long, strict=False):
        surprise = (score > 2e-150) - special.expit(rating[home] - rating[away] + x[0])
        rating[home] += x[1] * surprise
        rating[away] -= x[2] * surprise
        total -= surprise**2
    return total + rating[9]


def learning(x, d):
    values, total = np.zeros(3), 0
    for choice, reward, event in zip(d.group, d.y, d.event, strict=True):
        total += special.log_softmax(x[0] * values)[choice]
        rate = special.expit(x[1] if event == "Failed" else x[2])
        values[choice] += rate * (reward - values[choice])
    return total


def threshold(x, d):
    level, kept = 0.0, []
    for y in d.y:
        level = x[0] * 0.3 * level + y if level > x[1] else y - 0.2 * level
        if level > 50:
            return -np.inf
        if y > 0:
            kept.append(level)
    return np.sum(kept) + len(kept) + max(kept)


def leaves_two_loops(x, d):
    levels, y = np.zeros(80), 0.5
    for _ in range(9 + int(3 * np.tanh(x[2]))):
        if levels[5] > 0.9:
            break
        for t in range(20):
            levels[t + 1] = np.sin(x[0] * t + y)
        for t in range(3):
            if y > 0 or x[1] > t:
                break
            if levels[t] < y:
                return levels.sum()
        y = -np.cos(levels[7])
    return levels @ levels


def sums_of_arrays(x, d):
    mixture = sum(stats.norm.pdf(d.y, mean) for mean in x)
    return np.sum(np.log(mixture) + sum(np.sin(k * x[0] * d.t) / k for k in range(1, 40)))


def taylor_series(x, d):
    factorial, total = 1, 0
    for k in range(1, 30):
        factorial *= k
        total += x[0] ** k / factorial + x[1] / 8**k
    return total


def best_so_far(x, d):
    best = None
    for y in d.y:
        distance = abs(y - x[0])
        if best is None or distance < best:
            best = distance
    return best


def own_rows(x, d):
    total = 0.0
    for group in range(3):
        level = 0.0
        for y in d.y[d.group == group]:
            level = np.tanh(x[0] * level + y)
        total += level
    for y in d.t[: int(20 + 9 * np.tanh(x[1]))]:
        total = 0.9 * total + y * x[2]
    return total


class Level(NamedTuple):
    mean: float
    variance: float


@dataclasses.dataclass
class Smoother:
    rate: float
    level: float = 0.0

    def see(self, y):
        self.level += self.rate * (y - self.level)


def state_in_objects(x, d):
    smoother, level, sums = Smoother(special.expit(x[0])), Level(0, 1.0), {"squares": 0}
    for y in d.y:
        smoother.see(y)
        level = Level(level.mean + x[1] * smoother.level, 0.5 * level.variance + y**2)
        sums["squares"] += level.mean**2 / level.variance
    return sums["squares"] + smoother.level


def state_in_a_dict_that_changes_its_order(x, d):
    state, line = {"slope": 1.0, "level": x[1]}, Line(x[2], 0.0)
    for y in d.y:
        state = {"level": state["level"] + x[0] * y, "slope": 0.9 * state["slope"]}
        line = Line(line.at(0.1), state["level"])
    return state["slope"] + 10 * state["level"] + line.level


def trajectory_of_pairs(x, d):
    pairs, position, speed = [], x[0], 0.0
    for y in d.y:
        position, speed = position + 0.1 * speed, speed - 0.1 * x[1] * np.sin(position) + y
        pairs.append([position, speed])
    return sum(p * s for p, s in pairs) + np.array(pairs)[:, 0].sum()


def list_made_beforehand(x, d):
    levels = [0] * d.n
    for t in range(1, d.n):
        levels[t] = np.sin(levels[t - 1]) * x[0] + d.y[t]
    return sum(levels) + np.mean(levels[-5:])


def lists_in_arithmetic_with_arrays(x, d):
    sums = [0.0] * d.n
    sums += x[0] * d.t
    levels = [np.sin(x[1] * y) for y in d.y]
    return len(sums) * sums[3] + (levels + d.y) @ (levels * sums)


def window_at_the_end_of_a_list(x, d):
    cases = [1.0] * 7
    for t in range(d.n):
        cases.append(np.tanh(x[0] * sum(cases[-7:])) + FRAME.loc[t, "y"])
    return np.array(cases[7:]) @ d.t


def counting_with_while(x, d):
    t, total = 0, 0.0
    while t < d.n:
        total = 0.5 * total + x[0] * d.y[t]
        t += 1
    return total + t


def volatility(x, d):
    variance, total = 0.25, stats.norm.logpdf(x[0], 0, 10) + PRIOR.logpdf(abs(x[1]))
    for i in range(len(d["y"])):
        total += stats.t.logpdf(d["y"][i], 3 + x[3] ** 2, x[0], np.sqrt(variance))
        total += special.log_ndtr(x[1] * d.t[i]) + stats.poisson(np.exp(x[2])).logpmf(d.group[i])
        variance = 0.1 + special.expit(x[1]) * (d.y[i] - x[0]) ** 2 + 0.5 * variance
    return total + stats.norm.logpdf(1.0)


def hidden_states(x, d):
    moves = special.softmax(x.reshape(2, 2), axis=1)
    total = stats.dirichlet.logpdf(moves[0], [2, 3])
    forward = np.log([0.5, 0.5])
    for y in d.y:
        forward = special.logsumexp(forward[:, None] + np.log(moves), axis=0)
        forward += stats.norm.logpdf(y, x[:2], 1.5)
    return total + special.logsumexp(forward)


def lists_and_groups(x, d):
    means = []
    for t in d.t:
        means.append(x[0] * t)
    total = stats.norm.logpdf(d.y, means, np.exp(x[1])).sum()
    for end in range(2, 6):
        total += np.sum(stats.laplace.logpdf(d.y[:end], x[2]))
    return total + special.logsumexp([x[0], x[1], 0]) + special.logsumexp(means)


def generators(x, d):
    centre = x[0]
    total = sum((y - centre) ** 2 for y in d.y if y > 0)
    total += sum(sum(w * v for v in x) for w in SETTINGS["weights"])
    if any(v > 1.5 for v in x):
        total += max(y * x[1] for y in d.y)
    return total / SETTINGS.get("scale")


def from_a_frame(x, d):
    total = 0.0
    for i in reversed(range(len(FRAME))):
        total = 0.9 * total + FRAME["y"][i] * x[0] + FRAME.y.iloc[i] - FRAME.y.std()
        total += (FRAME.event == "Failed").to_numpy()[i] * x[1]
    for gap in FRAME.y - x[2]:
        total -= gap**2
    return total


def rows_of_a_frame(x, d):
    level = total = 0
    for row in VISITS.itertuples():
        level = 0.5 * level + x[0] * row.y + row.Index * row.dose
        total += level if row.event == "Failed" else x[200 * row.arm - 199]
    for y, event in FRAME.itertuples(index=False, name=None):
        total = 0.9 * total + y * x[2] * (event != "Failed")
    return total


def smoother_on_a_list_of_pairs(x, d):
    move, mean, spread, filtered = np.array([[0.9, x[0] / 9], [0, 0.8]]), np.zeros(2), np.eye(2), []
    for y in d.y:
        mean, spread = move @ mean + y, move @ spread @ move.T + np.exp(x[1]) * np.eye(2)
        filtered.append((mean, spread))
    total = 0
    for earlier, spread in reversed(filtered):
        mean = earlier + 0.01 * spread @ np.tanh(mean - move @ earlier)
        total += mean[0] ** 2
    return total


def _euler_step(level, speed, x):
    return [level + 0.1 * speed, speed - 0.1 * np.sin(x[0] * level)]


def appends_what_a_helper_gives(x, d):
    states = [[x[1], 0.0]]
    for _ in d.y:
        states.append(_euler_step(*states[-1], x))
    return np.array(states)[1:, 0] @ d.y


def doses_between_steps(x, d):
    state, total = np.zeros(2), 0
    for dose in d.t:
        state[0] += dose
        for _ in range(25):
            new = state + 0.01 * np.exp(x[:2]) * np.array([-state[0], state[0] - state[1]])
            state = new
        total += state[1]
    return total


def starts_from_one_list(x, d):
    start, total = [0.0, 0.0], 0
    for dose in d.t:
        start[0] = dose
        state = start
        for _ in range(20):
            state = [0.9 * state[0], 0.1 * x[0] * state[0] + state[1]]
        state.append(dose)
        total += sum(state)
    return total


def flags_in_an_inner_loop(x, d):
    status = "fine"
    for row in d.grid:
        for y in row:
            if y * x[0] > 1.5:
                status = "high"
    return x[1] * (status == "high") + x[2]


def searches(x, d):
    found, status, level = None, "fine", 0.0
    for y in d.y:
        level = 0.5 * level + x[0] * y
        if level < -2:
            status = "low"
        if level > 1:
            found = level
            break
    return (x[1] if found is None else found) + (status == "low")


@dataclasses.dataclass
class Line:
    level: float
    slope: float

    def at(self, t):
        return self.level + self.slope * t


class Pair(NamedTuple):
    low: float
    high: float


def penalty(value, *, power=2, limit=None):
    if limit is not None and value > limit:
        return 100.0
    return abs(value) ** power


class Model:
    weights = np.array([1.0, 2.0])

    @property
    def first(self):
        return self.weights[0]

    def __call__(self, x, d):
        line, pair, named = Line(x[0], slope=x[1]), Pair(x[2], x[3]), {"mu": x[0]}
        low, high = pair

        def gap(y, t):
            return y - line.at(t)

        total = self.first * named["mu"] + pair.low * high + low
        with np.errstate(all="ignore"):
            for y, t in zip(d.y, d.t):  # noqa: B905
                total += penalty(gap(y, t), limit=3) + functools.partial(penalty, power=3)(y)
        return total


def by_name(level, slopes, data):
    total = 0
    for y in data.y:
        total = total / 2 + (y - level) * slopes[1]
    return total


def calling_by_name(x, d):
    return by_name(level=x[0], slopes=x[1:4], data=d) + Model()(x, d)


def aliases(x, d):
    logs, room = np.log(d.t), [0] * 3
    same = logs
    logs[0] = x[0]
    logs[1:] += logs[:-1]  # NumPy reads the old values.
    room[1] = x[1]
    return same[5] + same[1] + room[1] + 2 ** int(np.floor(x[2])) + int(3 * x[3]) ** 2


def comprehensions(x, d):
    return np.array([y * x[0] for y in d.y]).mean() + np.mean([y * x[1] for y in d.y])


def functions_from_a_generator(x, d):
    functions = (lambda v: v * k * j for k in range(5) for j in range(3))  # noqa: B023
    return sum(f(x[0]) for f in functions)


def secant_method(x, d):
    def gap(v):
        return np.cos(v) - v * np.exp(x[0])

    before, root = 0.0, 1.0
    while abs(root - before) > 1e-10:
        before, root = root, root - gap(root) * (root - before) / (gap(root) - gap(before))
    return root


def carried_over(x, d):
    total, centre = 0.0, x[0]
    for i, (row, t) in enumerate(zip(FRAME[["y"]].itertuples(), d.t, strict=True), start=1):
        law = stats.norm(centre, 2)
        centre += row.y  # The distribution keeps the centre that it was given.
        if i > 1:
            total += law.logpdf(previous) * float(t > 1)  # noqa: F821
        previous = np.clip(t * x[1], -1, 1)  # noqa: F841
    return total


def into_integers(x, d):
    counts = [1, 2]
    counts[0] = x[0]
    return counts[0]


def counted_from_false(x, d):
    count = False
    for y in d.y:
        count += y > x[0]
    return count


def shared_list(x, d):
    first = second = [0.0]
    first[0] = x[0]
    return second[0]


SITES = np.array([f"site {row * row % 41}" for row in range(37)], dtype=object)


def groups_in_a_list_of_texts(x, d):
    total = 0
    for site in sorted(set(SITES)):
        total = 0.9 * total + np.sum(np.sin(x[0] * d.y[SITES == site]))  # noqa: SIM300
    return total


def restarts_where_the_text_changes(x, d):
    level = total = x[1]
    for t in range(1, d.n):
        if d.event[t] != d.event[t - 1]:
            level = x[1]
        level = np.tanh(x[0] * level + d.y[t])
        total += level
    return total


def restarts_with_each_group(x, d):
    previous, level, total = None, 0.0, 0.0
    for group, y in zip(d.group, d.y, strict=True):
        if group != previous:
            level = x[1]
        previous, level = group, np.tanh(x[0] * level + y)
        total += level
    return total


def rows_by_their_positions(x, d):
    level = 0
    for group in range(30):
        for row in np.flatnonzero(np.floor(3 * d.t) == group):
            level = np.tanh(x[0] * level + d.y[row])
    return level


MODELS = [value for value in list(globals().values()) if getattr(value, "__code__", None)]
MODELS = [model for model in MODELS if model.__code__.co_varnames[:2] == ("x", "d")]
