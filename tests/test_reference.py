"""The reference page keeps up with the public interface, and no link in the docs leads nowhere."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from svm_qp import cli

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "notebooks" / "README.md", *DOCS]
MODULES = ["formulations", "svm_qp", "svm_qp.estimators", "svm_qp.plot", "svm_qp.theory", "svm_qp.homework.exercise"]
RESULTS = {
    "`Solution`": "svm_qp.core.solution.Solution",
    "`Certificate`": "svm_qp.duality.certificate.Certificate",
    "`certificate.kkt`": "svm_qp.duality.certificate.KKT",
    "`solution.stats`": "svm_qp.stats.Stats",
    "Of `check_duality`": "svm_qp.core.certifying.DualityReport",
    "Of `compare`": "svm_qp.core.comparison.Comparison",
    "Of `compare_problems`": "svm_qp.core.problem_comparison.ProblemComparison",
    "Of `prove`, for a solution": "svm_qp.exact.proofs.Proof",
    "Of `prove`, for an error": "svm_qp.exact.proofs.Overlap",
    "Of `load`": "svm_qp.saved.model.SavedModel",
    "Of `cross_validate`": "svm_qp.selection.cross_validation.CrossValidation",
    "Of `leave_one_out`": "svm_qp.selection.left_out.LeaveOneOut",
    "Of `c_path`": "svm_qp.selection.path.CPath",
}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def section(heading):
    return prose(ROOT / "docs" / "reference.md").split(f"\n## {heading}\n")[1].split("\n## ")[0]


def names(text):
    return set(re.findall(r"`(\w+)[`(.]", text))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("module", MODULES)
def test_every_exported_name_is_listed(module):
    listed = names(section(f"`{module}`"))
    if module in ("svm_qp", "formulations"):  # a name that both export is listed once
        listed = names(section("`svm_qp`")) | names(section("`formulations`"))
    assert set(import_module(module).__all__) - listed == set()


@pytest.mark.parametrize("module", MODULES)
def test_listed_functions_have_their_real_parameters(module):
    exported = import_module(module)
    for name, written in re.findall(r"`(\w+)\(([^`]*)\)`", section(f"`{module}`")):
        if name in exported.__all__ and inspect.isfunction(function := getattr(exported, name)):
            listed = inspect.signature(eval(f"lambda {written}: None"))
            real = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
            assert list(listed.parameters.values()) == real, name


@pytest.mark.parametrize("title", RESULTS)
def test_results_list_their_attributes(title):
    module, _, name = RESULTS[title].rpartition(".")
    kind = getattr(import_module(module), name)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    public = {name for name in [*fields, *dir(kind)] if not name.startswith("_")} - {"faulted", "explained", "void"}
    (row,) = (line for line in section("`svm_qp`").splitlines() if line.startswith(f"| [{title}]"))
    assert public - names(row.split(" | ")[1]) == set()


def test_every_command_is_listed(capsys):
    assert cli.main(["--help"]) == 0
    commands = re.findall(r"^    (\w+)  ", capsys.readouterr().out, flags=re.MULTILINE)
    assert commands and set(commands) == set(re.findall(r"`svm-qp (\w+)", section("Commands")))


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", prose(ROOT / "README.md"), flags=re.MULTILINE)
    assert {page.name for page in DOCS} - set(listed) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_anchors_resolve(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_a_star_import_gives_every_public_name():
    imported = {}
    exec("from svm_qp import *", imported)
    assert {"Dataset", "Custom", "RBF", "solve", *import_module("formulations").__all__} <= set(imported)
