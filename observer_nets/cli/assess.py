"""Train and then evaluate, in one command: a task, a sweep, or a scanner's folders."""

import argparse

from data_gen.errors import InputError
from observer_nets.cli import evaluate, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    train.add_arguments(parser)
    evaluate.add_evaluation_arguments(parser)


def run(options: argparse.Namespace) -> None:
    if options.part:
        raise InputError("--part is for train: evaluate the folder when all parts are done")
    # --set and --observers shape the training, and all that it holds is then tested.
    test = argparse.Namespace(**vars(options) | {"overrides": None, "out": None})
    evaluate.settings_of(test)  # so that a mistake there is found before the training
    if folder := train.train(options):
        test.sources = [folder]
        evaluate.evaluate(test)
