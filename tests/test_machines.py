"""Clusters, containers and GPUs of every kind, with the cards described and not used."""

import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from workspace import MINE, SBATCH

from data_gen import InputError, load_task
from observer_nets import devices
from observer_nets.training.cnn.method import training_task
from observer_nets.training.context import Context
from observer_nets.training.defaults import Scale, _defaults, prepare
from observer_nets.training.validation import ValidationSet

GPU = torch.device("cuda", 0)
CARDS = {"P100": (6, 0, 56), "T4": (7, 5, 40), "laptop": (8, 9, 24), "H100": (9, 0, 132)}


@pytest.fixture
def install(monkeypatch):
    def cards(*names, built=("sm_75", "sm_86", "sm_90a")):
        def properties(device):
            major, minor, count = CARDS[names[getattr(device, "index", device)]]
            return SimpleNamespace(major=major, minor=minor, multi_processor_count=count)

        monkeypatch.setattr("torch.cuda.is_available", lambda: True)
        monkeypatch.setattr("torch.cuda.device_count", lambda: len(names))
        monkeypatch.setattr("torch.cuda.get_arch_list", lambda: built)
        monkeypatch.setattr("torch.cuda.get_device_properties", properties)
        monkeypatch.setattr("torch.cuda.get_device_name", lambda index: names[index])
        monkeypatch.setattr("torch.cuda.set_device", mock.Mock(side_effect=AssertionError))

    return cards


@pytest.mark.parametrize(
    ("cards", "built", "chosen"),
    [
        (["P100"], ["sm_75", "sm_90"], "cpu"),
        (["P100", "laptop"], ["sm_75", "sm_86"], "cuda:1"),
        (["H100"], ["sm_86", "sm_100"], "cpu"),
        (["H100"], ["sm_86", "compute_86"], "cuda:0"),
    ],
)
def test_auto_takes_a_card_that_torch_has_kernels_for(install, cards, built, chosen):
    install(*cards, built=built)
    assert devices.find_device() == torch.device(chosen)
    if chosen != "cuda:0":
        with pytest.raises(InputError, match=f"no kernels for the {cards[0]}"):
            devices.find_device("cuda")


def test_a_smaller_card_gets_less_work(install):
    def work(device):
        cnn = _defaults(Scale(64 * 64, 10, device, load_task("lumpy").background))["cnn"]
        return cnn["images"] * cnn["width"] ** 2

    works = [work(torch.device("cpu"))]
    for card in ("T4", "laptop", "H100"):
        install(card)
        works.append(work(GPU))
    assert works == sorted(set(works)) and works[2] < works[3] / 10


@pytest.mark.parametrize(("free", "count"), [(2**24, 256), (2**25 - 9, 256), (2**23, 128)])
def test_an_open_bank_takes_at_most_a_quarter_of_the_free_memory(monkeypatch, free, count):
    monkeypatch.setattr("observer_nets.training.cnn.method.room", lambda device: free)
    context = Context(*prepare("lumpy", "smoke", {"cnn.bank": None}, torch.device("cpu")))
    assert len(training_task(context).background.images) == count


def test_validation_keeps_to_its_batch():
    sizes = [len(cases.images) for cases in ValidationSet(load_task("lumpy"), 50, 0, batch=8)]
    assert (max(sizes), sum(sizes)) == (8, 50)


def test_a_library_that_runs_out_of_memory_gets_a_message():
    with pytest.raises(InputError, match="lower the batch"), devices.blaming_memory_on("the batch"):
        raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling cublasSgemm")


def test_one_process_trains_in_a_slurm_job_of_several_tasks(command, monkeypatch):
    for name, value in SBATCH.items():
        monkeypatch.setenv(name, value)
    status, _, message = command(*MINE, "--observers=cnn", "--out=job", "--device=cpu")
    assert status == 0 and "Device: cpu" in message
    status, _, message = command(*MINE, "--nodes=2")
    assert status == 2 and "srun" in message


def test_kernels_work_where_numba_finds_no_folder_for_its_cache():
    script = """
from numba.core.caching import CacheImpl
CacheImpl._locator_classes = []
import observer_nets.observers.ideal, data_gen.kernels.fingerprints, data_gen
print(data_gen.Stream(0).normal(20000).std().item())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert float(done.stdout or 0) == pytest.approx(1, abs=0.03), done.stderr
