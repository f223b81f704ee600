import gc

import hypothesis

# Builds make many small objects, and at the default rate the collector takes a sixth of the suite's time.
gc.set_threshold(100_000)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")
