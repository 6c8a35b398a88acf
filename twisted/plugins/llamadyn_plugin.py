from twisted.application.service import ServiceMaker

llamadyn = ServiceMaker(
    "llamadyn",
    "llamadyn.tap",
    "An OpenAI-compatible proxy that repairs bad replies as they stream.",
    "llamadyn",
)
