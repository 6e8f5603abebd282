"""Few loose modules, no import cycle, and public names that show their use."""

import doctest
import graphlib
import importlib
import inspect
import re

import grimp
import numpy as np
import pytest
import torch
from workspace import ROOT

import data_gen
import observer_nets
from observer_nets import observers, roc

PUBLIC = {
    f"{package.__name__}.{name}": thing
    for package in (data_gen, observer_nets, observers, roc)
    for name in package.__all__
    if inspect.isclass(thing := getattr(package, name)) or inspect.isfunction(thing)
}


def test_there_are_few_loose_modules():
    assert len(list((ROOT / "observer_nets").glob("*.py"))) <= 5


def test_no_import_leads_back_to_its_module():
    graph = grimp.build_graph("data_gen", "observer_nets", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_gives_its_arguments_and_an_example_that_runs(name, tmp_path, monkeypatch):
    thing = PUBLIC[name]
    text = inspect.cleandoc(thing.__doc__ or "")
    built_by_users = inspect.isfunction(thing) or "__init__" in vars(thing)
    if built_by_users and thing is not observer_nets.Result:
        described = text.partition("Args:")[2].partition("Example:")[0]
        for argument in inspect.signature(thing).parameters:
            assert re.search(rf"^    (\w+, )*{argument}(, \w+)*:", described, re.M), argument
    monkeypatch.chdir(tmp_path)
    names = vars(importlib.import_module(thing.__module__)) | vars(observers)
    names |= {"data_gen": data_gen, "on": observer_nets, "roc": roc, "np": np, "torch": torch}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried and not failed
