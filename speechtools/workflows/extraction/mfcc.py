"""extract-mfcc on a corpus, whose recordings must all give comparable columns."""

from functools import partial

from speechtools.errors import MixedCorpusError
from speechtools.features import REVISION_KEY, BlockStream, Column, Grid, Header
from speechtools.frontend.cepstra import mfcc
from speechtools.io.audio.decoder import AudioDecoder
from speechtools.settings.extraction import MfccSettings
from speechtools.workflows.corpus.chunks import Analyzer
from speechtools.workflows.corpus.sources import Corpus
from speechtools.workflows.extraction.runner import BatchAnalyzer, extract_feature_blocks, find_reference_recording
from speechtools.workflows.progress import logger

# Above this mean file size, threads wait for the GIL for less time than processes take to return the frames.
MIN_THREADED_BYTES = 1 << 16
LIFTER_REVISION = 2  # revision 1 applied no lifter to Kaldi's coefficients above c22


def extract_mfcc(corpus: Corpus, settings: MfccSettings, *, jobs: int | None = None) -> BlockStream:
    reference_name, reference_rate = find_reference_recording(corpus)
    resolved = settings.resolve_rate(reference_rate)
    batch_analyzer = BatchAnalyzer(partial(mfcc.extract_mfcc_batch, settings=resolved))
    checked_analyzer: Analyzer = partial(mfcc.extract_mfcc_checked, settings=resolved)

    def covers_top_band(rate: int) -> bool:
        return max(rate, 8000) >= 2 * resolved.upper_edge_hz

    def get_analyzer(audio: AudioDecoder, _: str) -> Analyzer:
        if audio.rate != reference_rate and (
            (not settings.rate and (audio.rate < 16000) != (reference_rate < 16000))
            or covers_top_band(audio.rate) != covers_top_band(reference_rate)
        ):
            raise MixedCorpusError(
                f"{audio.name} is at {audio.rate} Hz but {reference_name} at {reference_rate} Hz, so their MFCCs would "
                f"not be comparable. Give --rate {8000 if min(audio.rate, reference_rate) < 16000 else 16000}."
            )
        return checked_analyzer if audio.has_float_samples else batch_analyzer

    if not covers_top_band(reference_rate):
        logger.warning(
            f"{reference_name} is at {reference_rate} Hz, so the bands above {reference_rate / 2:g} Hz are empty."
        )
    header = Header(build_mfcc_columns(resolved), Grid(settings.step))
    header = header.append_history("extract-mfcc", resolved.get_changes() | corpus.options)
    sizes = [recording.get_size() for recording in corpus.recordings[:: len(corpus.recordings) // 32 + 1]]
    return extract_feature_blocks(corpus, header, get_analyzer, jobs, fork=sum(sizes) < MIN_THREADED_BYTES * len(sizes))


def build_mfcc_columns(settings: MfccSettings) -> tuple[Column, ...]:
    signature = settings.get_signature()
    revised_numbers = range(mfcc.LIFTER + 1, settings.coefficients + 1) if settings.convention == "kaldi" else ()
    revised_names = {f"c{number}" for number in revised_numbers}
    return tuple(
        Column(name).append_signature_step(
            "extract-mfcc", signature | {REVISION_KEY: LIFTER_REVISION} if name in revised_names else signature
        )
        for name in settings.get_column_names()
    )
