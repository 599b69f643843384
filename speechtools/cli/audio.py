"""The commands that write audio."""

from typing import TYPE_CHECKING

import click

from speechtools.cli.options import (
    INPUT_PATH,
    command,
    corpus_options,
    jobs_option,
    settings_options,
)
from speechtools.settings.audio import DenoiseSettings, EqualizeSettings, NoiseSettings, SynthesisSettings

if TYPE_CHECKING:
    from speechtools.workflows.corpus.sources import Corpus


directory_output = click.option(
    "-o", "--output", type=click.Path(file_okay=False), required=True, help="Directory to write; one for each shard."
)


@command(
    "add-noise",
    example="""
    speechtools add-noise audio --snr 5 -o noisy
    speechtools get-f0 noisy -o noisy-f0.h5
    """,
)
@directory_output
@click.option("--noise", type=INPUT_PATH, default="white", help="Recording of noise, or `white`.  [default: white]")
@settings_options(NoiseSettings)
@corpus_options
@jobs_option
def add_noise(corpus: Corpus, settings: NoiseSettings, output: str, noise: str, jobs: int | None) -> None:
    """Mix noise into recordings at a given SNR.

    Each recording gets its own excerpt of the noise, looped if necessary. The output directory is an audio source with
    the same keys. A recording that would clip is attenuated.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.workflows.audio.noise import add_noise

    add_noise(corpus, output, settings, noise=None if noise == "white" else noise, jobs=jobs)


@command(
    "denoise",
    example="""
    speechtools add-noise audio --snr 15 -o noisy
    speechtools denoise noisy -o cleaned
    """,
)
@directory_output
@settings_options(DenoiseSettings)
@corpus_options
@jobs_option
def denoise(corpus: Corpus, settings: DenoiseSettings, output: str, jobs: int | None) -> None:
    """Reduce stationary noise by spectral subtraction.

    Each recording's noise is measured in its pauses, which the detector of detect-speech finds. The output directory
    is an audio source with the same keys.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.workflows.audio.noise import denoise_corpus

    denoise_corpus(corpus, output, settings, jobs=jobs)


@command("synthesize", example="speechtools synthesize --speakers 3 --recordings 2 --seed 1 -o voices")
@click.option("-o", "--output", type=click.Path(file_okay=False), required=True, help="Directory to write.")
@settings_options(SynthesisSettings)
def synthesize(output: str, settings: SynthesisSettings) -> None:
    """Make a corpus of vowels whose F0 and formants are known.

    The directory gets audio/SPEAKER/NN.wav with a TextGrid beside each; segments, utt2label and utt2spk for the
    vowel tokens; spk2gender; trials of every speaker against every recording; and truth.h5, the true tracks.
    """
    from speechtools.workflows.audio.synthesis import synthesize_corpus

    synthesize_corpus(output, settings)


@command("equalize", example="speechtools equalize audio/s01 --like audio -o equalized")
@directory_output
@click.option(
    "--like", type=INPUT_PATH, required=True, help="Audio of many speakers, whose mean spectrum is the target."
)
@settings_options(EqualizeSettings)
@corpus_options
@jobs_option
def equalize(corpus: Corpus, settings: EqualizeSettings, output: str, like: str, jobs: int | None) -> None:
    """Equalize the frequency responses of recordings.

    Each is filtered so that its long-term spectrum comes closer to a common one. Formants and bandwidths then depend
    far less on the microphone and line. It removes some of the voice too, so it suits comparing speakers across
    channels and not phonetic measurement. The output directory is an audio source with the same keys.

    AUDIO is any mix of files, directories, .scp lists, Kaldi data directories and `-`.
    """
    from speechtools.workflows.audio.equalization import equalize_corpus

    equalize_corpus(corpus, output, settings, like=like, jobs=jobs)
