"""A plugin of pydicom that decodes the JPEG families with imagecodecs, which is always there."""

from functools import cache
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder

CODECS = (
    dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg")
    | dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls")
    | dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k")
)


@cache
def decoder_of(syntax: str) -> Decoder:
    """One of our own, so that the caller's pydicom is left as it was."""
    if syntax not in CODECS:
        return get_decoder(syntax)
    decoder = Decoder(uid.UID(syntax))
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder


def is_available(syntax: str) -> bool:
    return syntax in CODECS


def decode_frame(packed: bytes, runner: Any) -> Any:
    codec = CODECS[runner.transfer_syntax]
    is_rgb = codec == "jpeg" and runner.photometric_interpretation == "RGB"
    options = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_rgb else {}  # or YCbCr is assumed
    pixels = getattr(imagecodecs, f"{codec}_decode")(packed, **options)
    if runner.samples_per_pixel > 1:  # it comes as interleaved RGB
        runner.set_option("planar_configuration", 0)
        if codec == "jpeg":
            runner.set_option("photometric_interpretation", "RGB")
    return np.ascontiguousarray(pixels.astype(runner.pixel_dtype, copy=False)).data
