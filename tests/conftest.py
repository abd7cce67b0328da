"""What every test needs."""

import signal

# A shell starts a background job with Ctrl-C ignored, and the tests that press it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
