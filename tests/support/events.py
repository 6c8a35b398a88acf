"""Events with ordinary values, for tests of what is made from them."""

from llamadyn.telemetry.events import Instance, RequestFinished, RequestStarted

BUCKETS = ("strict_code", "exploratory_code", "explanation", "architecture")
INSTANCE = Instance("http://127.0.0.1:9090/v1", "local", "http://127.0.0.1:9091", BUCKETS)


def started(request=1, bucket="strict_code", excerpt="Fix it.", reason='keyword "fix"', model="m"):
    return RequestStarted(request, 1_800_000_000, bucket, reason, excerpt, model)


def finished(request=1, bucket="strict_code", outcome="clean", latency_ms=900, model="m", **more):
    return RequestFinished(request, 1_800_000_001, bucket, model, outcome, latency_ms, **more)
