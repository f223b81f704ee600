import hypothesis
import pytest

import gcnpy
from gcnpy.isa.targets import TARGETS

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", choices=["emulator", "hip"], default="emulator")


@pytest.fixture(params=list(TARGETS))
def target(request):
    return request.param


@pytest.fixture
def device(request, target):
    if request.config.getoption("--device") == "emulator":
        return gcnpy.Emulator(target)
    gpu = gcnpy.HipDevice(0)
    if gpu.target.processor != target:
        pytest.skip(f"the GPU is a {gpu.target}")
    return gpu
