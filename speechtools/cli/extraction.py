"""The commands that turn audio into features."""

from typing import TYPE_CHECKING, Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    OutputPath,
    binary_output,
    command,
    corpus_options,
    embedding_model_option,
    jobs_option,
    settings_options,
    utt2spk_option,
)
from speechtools.settings.extraction import (
    EmbeddingSettings,
    FormantSettings,
    MfccSettings,
    PitchSettings,
    SpectralMomentSettings,
    SpeechSettings,
    VoiceQualitySettings,
)

if TYPE_CHECKING:
    from speechtools.workflows.corpus.sources import Corpus


@command("extract-mfcc", example="speechtools extract-mfcc audio -o mfcc.h5")
@binary_output
@settings_options(MfccSettings)
@corpus_options
@jobs_option
def extract_mfcc(corpus: Corpus, settings: MfccSettings, output: str, jobs: int | None) -> None:
    """Compute mel-frequency cepstral coefficients.

    By default these are ETSI's c0..c12 and logE. Preset `speaker` gives c1..c19 and logE, and `kaldi` gives what
    compute-mfcc-feats does without dither at 8 or 16 kHz with a 25 ms window. At other rates and windows the frames
    stay on the common time grid, so they differ from Kaldi's.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.extraction.mfcc import extract_mfcc

    write_archive(extract_mfcc(corpus, settings, jobs=jobs), output)


@command("get-f0", example="speechtools get-f0 audio -o f0.h5")
@binary_output
@settings_options(PitchSettings)
@corpus_options
@jobs_option
def get_f0(corpus: Corpus, settings: PitchSettings, output: str, jobs: int | None) -> None:
    """Track the fundamental frequency.

    The columns are f0 (Hz, NaN where unvoiced) and voicing (a probability). A voice above --max-f0 is
    reported as unvoiced, so raise it for falsetto, singing and infants.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.extraction.pitch import get_f0

    write_archive(get_f0(corpus, settings, jobs=jobs), output)


@command("track-formants", example="speechtools track-formants audio -o formants.h5")
@binary_output
@settings_options(FormantSettings)
@click.option("--ceilings", type=INPUT_PATH, help="Table of speaker and ceiling, to fix one for each speaker.")
@utt2spk_option
@click.option("--deviations", is_flag=True, help="Add the expected errors as standard deviations, sd_F1..sd_F4.")
@click.option(
    "--ceiling-column/--no-ceiling-column", default=True, help="Record each frame's ceiling.  [default: true]"
)
@corpus_options
@jobs_option
def track_formants(corpus: Corpus, settings: FormantSettings, output: str, **options: Any) -> None:
    """Track four formants and their bandwidths.

    The columns are F1..F4, B1..B4 and the ceiling used, in Hz. The ceiling is found from the speech, so it needs no
    setting for men, women or children. A formant above the audio's band is NaN.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.extraction.formants import track_formants

    write_archive(track_formants(corpus, settings, **options), output)


@command("detect-speech", example="speechtools detect-speech audio -o speech.h5 --intervals speech.segments")
@click.option(
    "-o", "--output", type=OutputPath(binary=True), help="File to write; else standard output, if nothing else is."
)
@click.option("--intervals", type=OutputPath(), help="Table to write, for --segments: key, recording, start and end.")
@click.option(
    "--textgrids", type=click.Path(), metavar="DIRECTORY", help="Directory to write, with a TextGrid per recording."
)
@settings_options(SpeechSettings)
@corpus_options
@jobs_option
def detect_speech(corpus: Corpus, settings: SpeechSettings, output: str | None, **options: Any) -> None:
    """Find the speech in recordings.

    The column speech is a probability, from the detector that select --speech uses. It rejects noise, hum, tones and
    music at any gain, and keeps whisper, sustained vowels and short pauses.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.workflows.extraction.speech import detect_speech

    if output is None and not options["intervals"] and not options["textgrids"]:
        OutputPath(binary=True).check(output := "-")
    if output == "-" == options["intervals"]:
        raise click.UsageError("-o and --intervals are both standard output. Give one of them a file.")
    detect_speech(corpus, settings, output, **options)


@command("extract-voice-quality", example="speechtools extract-voice-quality audio -o quality.h5")
@binary_output
@settings_options(VoiceQualitySettings)
@corpus_options
@jobs_option
def extract_voice_quality(corpus: Corpus, settings: VoiceQualitySettings, output: str, jobs: int | None) -> None:
    """Measure HNR, CPP, H1*-H2*, jitter and shimmer.

    The columns are hnr, cpp and h1h2c in dB, and local jitter and shimmer in percent. All but cpp are NaN where the
    frame is unvoiced. The F0 options are those of get-f0.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.extraction.voice_quality import extract_voice_quality

    write_archive(extract_voice_quality(corpus, settings, jobs=jobs), output)


@command("extract-spectral-moments", example="speechtools extract-spectral-moments audio -o moments.h5")
@binary_output
@settings_options(SpectralMomentSettings)
@corpus_options
@jobs_option
def extract_spectral_moments(corpus: Corpus, settings: SpectralMomentSettings, output: str, jobs: int | None) -> None:
    """Measure intensity and the four spectral moments.

    The columns are intensity (dB, on Praat's scale), and the power spectrum's center of gravity cog (Hz), standard
    deviation spread (Hz), skewness and excess kurtosis. Digital silence is NaN.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.extraction.voice_quality import extract_spectral_moments

    write_archive(extract_spectral_moments(corpus, settings, jobs=jobs), output)


@command("extract-embeddings", example="speechtools extract-embeddings audio --model model.onnx -o embeddings.h5")
@binary_output
@embedding_model_option
@settings_options(EmbeddingSettings)
@corpus_options
@jobs_option
def extract_embeddings(corpus: Corpus, settings: EmbeddingSettings, output: str, **options: Any) -> None:
    """Compute a neural speaker embedding of each utterance.

    An utterance has one row: the unit vector e1..eN of its detected speech, and speech_duration in seconds. Without
    speech the vector is NaN, and its scores are NA. This needs the extra speechtools[embeddings].

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.io.hdf5.archive_writer import write_archive
    from speechtools.workflows.extraction.embeddings import extract_embeddings

    write_archive(extract_embeddings(corpus, settings, **options), output)
