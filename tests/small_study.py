"""A small study with awkward names, whose model imports one file and opens another."""

from helpers import command

from mhlab.study.checking import CheckedVariant
from mhlab.study.dataset import load_dataset

STUDY = """
name: a <b> $x^{$ | 寿命
model: model.py
data: {function: "model.py:readings"}
parameters: {'$mu_{$': {}}
starts: {'-1': {'$mu_{$': -1}, far: {'$mu_{$': 3}}
steps: 2000
seeds: 12
variants:
  步长: {proposal: random_walk, step: {distribution: norm, scale: 2.4}}
  '=own/{x}': {proposal: custom, class: "model.py:Jitter"}
"""
MODEL = """
import numpy as np

import mhlab
from data import SPREAD  # Named like one of the workflow's scripts.

def readings():
    return {"y": np.loadtxt("readings.txt", ndmin=1)}

class Gauge:
    pass

def prepare(table):
    return {"y": table["y"], "gauge": Gauge()}  # An object that only this file can unpickle.

def log_density(x, data):
    return -0.5 * (((x[0] - data.y) / SPREAD) ** 2).sum()

class Jitter(mhlab.Proposal):
    symmetric = True

    def propose(self, x, noise):
        return x + 2 * noise
"""
OUT = "out {1}"


def write_project(folder):
    folder.mkdir()
    texts = {"study.yaml": STUDY, "model.py": MODEL, "data.py": "SPREAD = 1", "readings.txt": "0"}
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def run(folder, *words, **options):
    return command("mhlab", "run", folder / "study.yaml", "--out", folder / OUT, *words, **options)


def check_study(study):
    """Checks each variant as a run does before its first job, but in this process."""
    for variant in study.variants.values():
        CheckedVariant(study, variant, load_dataset(variant.data).columns if variant.data else None)
