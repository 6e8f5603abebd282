"""The options of `evaluate` for reader studies."""

import argparse
from pathlib import Path

from observer_nets.cli.arguments import numbers


def add_reader_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reader studies").add_argument
    add("--figure", help="auc, alroc, afroc, wafroc, cpm, … (default: the usual one for the data)")
    add(
        "--method",
        choices=["jackknife", "delong", "unbiased", "u-statistic"],
        help="by default jackknife if every reader reads every case, and else u-statistic",
    )
    add("--fixed", choices=["readers", "cases"], help="for a finding about just these")
    add("--convention", choices=["hillis", "imrmc"], help="match other programs' p-values")
    add(
        "--algorithm",
        action="append",
        metavar="NAME",
        help="this reader is an algorithm, to be compared with the others; repeatable",
    )
    add("--margin", type=float, help="test for non-inferiority, with this margin")
    add(
        "--threshold", type=float, help="the lowest positive rating, for sensitivity or specificity"
    )
    add("--effect", type=float, help="size a new study, to show a difference this large")
    add("--power", type=float, help="that the new study is to have (default 0.8)")
    add("--plan", type=numbers, metavar="READERS,CASES", help="give the power of this new study")

    add = parser.add_argument_group("free-response marks").add_argument
    add("--radius", type=float, help="a mark this near a lesion hits it (default: its own radius)")
    add("--ignore", type=Path, metavar="TABLE", help="findings on which marks count neither way")
    add("--max-marks", type=int, metavar="N", help="keep only each case's N highest marks")
    add("--rates", type=numbers, metavar="R1,R2,…", help="of false marks a case, for the CPM")
