"""What a run covers: a user's study, or whatever lies under papers/."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mhlab.errors import InputError
from mhlab.locations import PAPERS
from mhlab.study.loading import load_study
from mhlab.study.spec import Study


@dataclass(frozen=True)
class Catalogue:
    studies: dict[str, Study]  # These get the standard tables.
    side_studies: dict[str, Study] = field(default_factory=dict)  # These get chains alone.
    papers: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def of_study(cls, path: Path, **replaced: Any) -> "Catalogue":
        study = load_study(path, **replaced)
        return cls({study.name: study})

    @classmethod
    def of_papers(cls, **replaced: Any) -> "Catalogue":
        """A paper's study takes its folder's name, and a side study its file's."""
        catalogue = cls({})
        for folder in sorted(PAPERS.glob("[!._]*/")):
            main, side = list(folder.glob("study.yaml")), sorted(folder.glob("studies/*.yaml"))
            if main or side or any(folder.glob("experiments/*.py")):
                catalogue.papers[folder.name] = folder
            for path in main + side:
                name = folder.name if path in main else path.stem
                if other := catalogue.all_studies.get(name):
                    raise InputError(f"{path} and {other.path} are both named {name}. Rename one.")
                studies = catalogue.studies if path in main else catalogue.side_studies
                studies[name] = load_study(path, name=name, **replaced)
        return catalogue

    @property
    def all_studies(self) -> dict[str, Study]:
        return self.studies | self.side_studies

    def studies_of(self, paper: str) -> list[Study]:
        folder = self.papers[paper].resolve()
        return [study for study in self.all_studies.values() if study.folder.is_relative_to(folder)]

    def experiments_of(self, paper: str) -> list[str]:
        return sorted(path.stem for path in self.papers[paper].glob("experiments/[!_]*.py"))

    def having(self, module: str) -> list[str]:
        """The papers with this module, as a file or as a package."""
        return [name for name, folder in self.papers.items() if has_module(folder, module)]


def has_module(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()
