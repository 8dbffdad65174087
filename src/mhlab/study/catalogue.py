"""What a run covers: a user's study, or whatever lies under papers/."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from mhlab.errors import InputError
from mhlab.locations import PAPERS
from mhlab.study.loading import load_study
from mhlab.study.spec import Study

_NO_SOURCE = re.compile(r"(^|/)(\.|__pycache__)|\.yaml$")  # A study counts by its settings.
_PRESENTATION = re.compile(r"(^|/)(claims|figures|drawing|report)[./]|\.jinja$")


@dataclass(frozen=True)
class Catalogue:
    studies: dict[str, Study]  # These get the standard tables.
    side_studies: dict[str, Study] = field(default_factory=dict)  # These get chains alone.
    papers: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def load(cls, study_file: Path | None, base_seed: int | None = None) -> "Catalogue":
        """Of one study, or with no file, of the papers. `base_seed` replaces each study's own."""
        replaced = {} if base_seed is None else {"base_seed": base_seed}
        if study_file:
            study = load_study(study_file, **replaced)
            return cls({study.name: study})
        catalogue = cls({})
        for folder in sorted(PAPERS.glob("[!._]*/")):
            main, side = list(folder.glob("study.yaml")), sorted(folder.glob("studies/*.yaml"))
            if main or side or any(folder.glob("experiments/*.py")):
                catalogue.papers[folder.name] = folder
            for path in main + side:
                name = folder.name if path in main else path.stem
                other = catalogue.all_studies.get(name)
                if other:
                    raise InputError(f"{path} and {other.path} are both named {name}. Rename one.")
                studies = catalogue.studies if path in main else catalogue.side_studies
                studies[name] = load_study(path, name=name, **replaced)
        return catalogue

    @property
    def all_studies(self) -> dict[str, Study]:
        return self.studies | self.side_studies

    def paper_of(self, study: Study) -> str | None:
        folders = self.papers.items()
        return next((name for name, at in folders if study.folder.is_relative_to(at)), None)

    def files(self, for_report: bool) -> list[Path]:
        """The papers' code and data. An experiment does without their claims, figures and text."""
        found = PAPERS.rglob("*.*") if self.papers else ()
        names = [path.relative_to(PAPERS).as_posix() for path in found if path.is_file()]
        names = [name for name in names if not _NO_SOURCE.search(name)]
        return [PAPERS / name for name in names if for_report or not _PRESENTATION.search(name)]

    def experiments_of(self, paper: str) -> list[str]:
        return sorted(path.stem for path in self.papers[paper].glob("experiments/[!_]*.py"))

    def having(self, module: str) -> list[str]:
        """The papers with this module, as a file or as a package."""
        files = (f"{module}.py", f"{module}/__init__.py")
        return [name for name, at in self.papers.items() if any((at / f).is_file() for f in files)]
