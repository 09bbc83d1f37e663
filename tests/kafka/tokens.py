import base64
import json
import time


def unsigned(expires, user="app"):
    """A JSON Web Token as a test broker takes it."""
    parts = [{"alg": "none"}, {"sub": user, "iat": int(time.time()) - 60, "exp": expires}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts]
    return b".".join([*encoded, b""]).decode()
