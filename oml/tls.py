"""TLS towards the HTTP services beside Kafka."""

import ssl


def https_context(ca_file: str | None = None) -> ssl.SSLContext:
    """It trusts the authorities in that file, or else the system's.

    Since Python 3.13 the default refuses an authority without a key usage, as `openssl req` makes
    them, though Kafka's clients and brokers accept it.
    """
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
