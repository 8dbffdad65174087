"""The real posteriors in NumPyro. Variables are in the order of the references."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.experimental.ode import odeint
from numpyro import factor, handlers, sample
from numpyro.diagnostics import print_summary
from numpyro.infer import MCMC, NUTS, init_to_uniform, init_to_value
from protocol import CHAINS, DRAWS, Job

WARM_UP = 500  # Half of the default, which these posteriors do not need.
# From random starts, some chains would stay in a negligible mode. These lie near the main one.
STARTS = {
    "lotka_volterra": {
        "theta": np.array([0.5, 0.03, 0.8, 0.03]),
        "z_init": np.array([30.0, 5.0]),
        "sigma": np.array([0.3, 0.3]),
    }
}


def flat(name, *shape):
    return sample(name, dist.ImproperUniform(dist.constraints.real, (), shape))


def half_flat(name, *shape):
    return sample(name, dist.ImproperUniform(dist.constraints.positive, (), shape))


def normal(name, mean, sd, *shape):
    return sample(name, dist.Normal(mean, sd).expand(shape))


def kilpisjarvi(data):
    line = normal("intercept", 9.3129, 100) + normal("slope", 0, 1 / 30) * data.year
    sample("y", dist.Normal(line, half_flat("sigma")), obs=data.y)


def earnings(data):
    design = np.column_stack([data.height**0, data.height, data.male, data.height * data.male])
    mean = jnp.dot(design.astype(float), flat("beta", 4))
    sample("y", dist.Normal(mean, half_flat("sigma")), obs=data.log_earn)


def nes(data):
    sample("y", dist.Normal(jnp.dot(data.X, flat("beta", 9)), half_flat("sigma")), obs=data.y)


def ar5(data):
    mean = normal("level", 0, 10) + jnp.dot(data.lags, normal("beta", 0, 10, 5))
    sample("y", dist.Normal(mean, sample("sigma", dist.HalfCauchy(2.5))), obs=data.y)


def dugongs(data):
    limit, gap = normal("limit", 0, 1000), normal("gap", 0, 1000)
    mean = limit - gap * sample("decay", dist.Uniform(0.5, 1)) ** data.age
    precision = sample("precision", dist.Gamma(1e-4, 1e-4))
    sample("y", dist.Normal(mean, precision**-0.5), obs=data.length)


def wells(data):
    score = flat("level") + jnp.dot(data.X, flat("beta", 6))
    sample("y", dist.Bernoulli(logits=score), obs=data.switched)


def eight_schools(data):
    raw = normal("raw", 0, 1, 8)
    effects = normal("mu", 0, 5) + sample("tau", dist.HalfCauchy(5)) * raw
    sample("y", dist.Normal(effects, data.sigma), obs=data.y)


def garch(data):
    mu, floor = flat("mu"), half_flat("floor")
    shock, share = sample("shock", dist.Beta(1, 2)), sample("share", dist.Uniform())
    memory, pushes = share * (1 - shock), floor + shock * (data.y - mu) ** 2
    _, variances = jax.lax.scan(lambda last, push: (push + memory * last, last), 0.25, pushes)
    sample("y", dist.Normal(mu, jnp.sqrt(variances)), obs=data.y)


def gaussian_process(data):
    length, height = sample("length", dist.Gamma(25, 4)), sample("height", dist.HalfNormal(2))
    covariance = height**2 * jnp.exp(-0.5 * data.squared_gaps / length**2)
    covariance += sample("nugget", dist.HalfNormal()) * np.eye(len(data.y))
    sample("y", dist.MultivariateNormal(0, covariance), obs=data.y)


def hidden_markov(data):
    stay, drop = sample("stay", dist.Uniform()), sample("drop", dist.Uniform())
    low, gap = half_flat("low"), half_flat("gap")

    def forward(in_low, chances):
        a, b = chances[0] * in_low, chances[1] * (1 - in_low)
        evidence = a + b + 1e-300
        return (a * stay + b * drop) / evidence, evidence

    chances = [jnp.exp(-0.5 * (data.y - mean) ** 2) for mean in (low, low + gap)]
    evidence = jnp.log(jax.lax.scan(forward, 0.5, chances)[1]).sum()
    factor("y", evidence - 0.5 * (low - 3) ** 2 - 0.5 * (low + gap - 10) ** 2)


def seeds(data):
    effects, precision = normal("effects", 0, 1000, 4), sample("precision", dist.Gamma(1e-3, 1e-3))
    score = jnp.dot(data.X, effects) + normal("plates", 0, precision**-0.5, 21)
    sample("y", dist.Binomial(data.sown, logits=score), obs=data.germinated)


def rats(data):
    means, noise, spreads = normal("means", 0, 100, 2), half_flat("noise"), half_flat("spreads", 2)
    weight = normal("weight", means[0], spreads[0], 30)
    growth = normal("growth", means[1], spreads[1], 30)
    line = weight[data.rat] + growth[data.rat] * (data.day - 22.0)
    sample("y", dist.Normal(line, noise), obs=data.y)
    return ["weight", "growth", "means", "noise", "spreads"]


def radon(data):
    raw, slopes = normal("raw", 0, 1, 85), normal("slopes", 0, 10, 2)
    counties = normal("level", 0, 10) + sample("spread", dist.HalfNormal()) * raw
    mean = counties[data.county] + slopes[0] * data.log_uranium + slopes[1] * data.floor
    sample("y", dist.Normal(mean, sample("noise", dist.HalfNormal())), obs=data.log_radon)


def item_response(data):
    ability = normal("ability", 0, sample("ability_sd", dist.HalfCauchy(2)), 100)
    sharpness_sd = sample("sharpness_sd", dist.HalfCauchy(2))
    sharpness = sample("sharpness", dist.LogNormal(0, sharpness_sd).expand([20]))
    level, spread = normal("level", 0, 5), sample("spread", dist.HalfCauchy(2))
    score = sharpness[:, None] * (ability - normal("difficulty", level, spread, 20)[:, None])
    sample("y", dist.Bernoulli(logits=score), obs=data.correct)


def lotka_volterra(data):
    means, sds = np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])
    theta = sample("theta", dist.TruncatedNormal(means, sds, low=0))
    z_init = sample("z_init", dist.LogNormal(np.log(10), 1).expand([2]))
    sigma = sample("sigma", dist.LogNormal(-1, 1).expand([2]))

    def derivative(z, t, theta):
        return z * jnp.stack([theta[0] - theta[1] * z[1], theta[3] * z[0] - theta[2]])

    times = np.concatenate([[0.0], data.ts])
    z = odeint(derivative, z_init, times, theta, rtol=1e-6, atol=1e-6, mxstep=1_000)
    sample("y", dist.LogNormal(jnp.log(z), sigma), obs=np.vstack([data.y_init, data.y]))


def hmm_drive(data):
    rows = [sample(f"theta{k + 1}", dist.Dirichlet(1.0 * data.alpha[k])) for k in range(2)]
    ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,))
    phi, lam, log_move = sample("phi", ordered), sample("lam", ordered), jnp.log(jnp.stack(rows))
    emit = dist.Normal(phi, data.tau).log_prob(data.u[:, None])
    emit += dist.Normal(lam, data.rho).log_prob(data.v[:, None])

    def forward(last, emitted):
        return jax.nn.logsumexp(last[:, None] + log_move, axis=0) + emitted, None

    prior = dist.Normal(np.array([0.0, 3.0])).log_prob(jnp.stack([phi, lam])).sum()
    factor("y", prior + jax.nn.logsumexp(jax.lax.scan(forward, emit[0], emit[1:])[0]))


def sampler(job, dense):
    """All of the sampling as one XLA program, so that none of its time is Python's."""
    model, order = globals()[job.posterior], []
    start = STARTS.get(job.posterior)
    strategy = init_to_value(values=start) if start else init_to_uniform(radius=1)

    def chain(key):
        with handlers.trace() as sites, handlers.substitute(substitute_fn=strategy):
            given = handlers.seed(model, 0)(job.data)
        order[:] = given or [name for name in sites if name != "y"]
        # Shrinking the mass matrix spoils it for badly scaled models. Only large ones need that.
        shrink = sum(jnp.size(sites[name]["value"]) for name in order) > 10
        kernel = NUTS(
            model, dense_mass=dense, regularize_mass_matrix=shrink, init_strategy=strategy
        )
        mcmc = MCMC(kernel, num_warmup=WARM_UP, num_samples=DRAWS, progress_bar=False)
        mcmc.run(key, job.data, extra_fields=())
        return [mcmc.get_samples()[name] for name in order]

    keys = jax.random.split(jax.random.PRNGKey(1), CHAINS)
    program = jax.jit(lambda keys: jax.lax.map(chain, keys)).lower(keys).compile()
    return lambda: dict(zip(order, jax.device_get(program(keys)), strict=True))


def main():
    jax.config.update("jax_enable_x64", True)
    job = Job()
    if job.posterior not in globals():
        return
    job.shared_work_is_done()
    for setting in ("diagonal", "dense"):
        with job.attempt(f"NumPyro, {setting}") as attempt:
            run = sampler(job, dense=setting == "dense")
            with attempt.sampling():
                variables = run()
            print_summary(variables)
            attempt.variables = variables


if __name__ == "__main__":
    main()
