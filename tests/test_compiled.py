import psutil
from llvmlite import binding

import bandwatch.compiled  # noqa: F401


def test_compiling_does_not_leak_its_passes():
    binding.initialize_native_target()
    machine = binding.Target.from_default_triple().create_target_machine()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    before_bytes = psutil.Process().memory_info().rss
    for _ in range(3000):
        builder.getModulePassManager()
    assert psutil.Process().memory_info().rss - before_bytes < 20e6
