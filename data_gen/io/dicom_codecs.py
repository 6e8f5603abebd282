"""A decoding plugin for pydicom, for the kinds of JPEG that it cannot decode by itself."""

import functools
from typing import Any

import imagecodecs
from pydicom import pixels, uid
from pydicom.pixels.decoders.base import Decoder

CODECS = {
    **dict.fromkeys([uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys([uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], "jpeg2k"),
}


@functools.cache
def decoder_of(syntax: uid.UID) -> Decoder:
    """Those that pydicom shares with the rest of the program are left as they are."""
    if syntax not in CODECS:
        return pixels.get_decoder(syntax)
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode"))
    return decoder


def is_available(syntax: uid.UID) -> bool:
    return syntax in CODECS


def decode(data: bytes, runner: Any) -> bytes:
    codec = CODECS[runner.transfer_syntax]
    runner.set_option("planar_configuration", 0)
    if codec == "jpeg" and runner.samples_per_pixel > 1:  # it undoes any colour transform
        runner.set_option("photometric_interpretation", "RGB")
    return getattr(imagecodecs, f"{codec}_decode")(data).astype(runner.pixel_dtype).tobytes()
