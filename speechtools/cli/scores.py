"""The commands that normalize, calibrate and evaluate scores."""

from dataclasses import fields
from typing import Any

import click

from speechtools.cli.options import (
    INPUT_PATH,
    OutputPath,
    command,
    json_option,
    settings_options,
    text_output,
    utt2spk_option,
)
from speechtools.settings.scores import CalibrationSettings, CostSettings, DetSettings

SCORING_EXAMPLE = """
speechtools train-gmm mfcc.h5 --components 8 -o ubm.h5
speechtools select mfcc.h5 --match '*/01' | speechtools enroll --ubm ubm.h5 -o speakers.h5
speechtools verify mfcc.h5 --speakers speakers.h5 -o scores
"""
scores_argument = click.argument("scores", metavar="[SCORES]...", nargs=-1, type=INPUT_PATH)
trials_option = click.option("--trials", type=INPUT_PATH, help="Table of speaker, key and `target` or `nontarget`.")


@command("norm-scores", example=SCORING_EXAMPLE + "speechtools norm-scores scores --t-cohort scores -o t-normed")
@click.argument("scores", default="-", type=INPUT_PATH)
@text_output
@click.option("--z-cohort", type=INPUT_PATH, help="Scores of the enrolled speakers on impostor utterances: Z-norm.")
@click.option("--t-cohort", type=INPUT_PATH, help="Scores of other speakers on the test utterances: T-norm.")
@click.option("--handsets", type=INPUT_PATH, help="Table of each test and cohort key's handset: Hnorm, not Z-norm.")
@click.option("--top", type=click.IntRange(2), metavar="N", help="Use only each cohort's N highest scores.")
def norm_scores(scores: str, output: str, **options: Any) -> None:
    """Standardize scores by those of impostors.

    Both cohorts together give S-norm. verify computes cohort scores when it is given no --trials. A trial is excluded
    from its own cohort, so the other enrolled speakers can serve for T-norm. NA scores stay NA.
    """
    from speechtools.io.tables.trials import write_scores
    from speechtools.workflows.scores.normalization import normalize_scores

    write_scores(normalize_scores(scores, **options), output)


@command(
    "calibrate",
    example=SCORING_EXAMPLE
    + "speechtools calibrate scores --trials trials -o calibration.h5\n"
    + "speechtools calibrate scores --model calibration.h5 -o llrs",
)
@scores_argument
@text_output
@trials_option
@click.option("--model", type=INPUT_PATH, help="Apply this calibration.")
@click.option("--cross-validate", is_flag=True, help="Calibrate each trial on those without its speakers.")
@click.option(
    "--bounds/--no-bounds", default=True, help="Limit the ratios to what the training trials support (default)."
)
@click.option("--system", "systems", multiple=True, metavar="NAME", help="Name of each SCORES file's system, in turn.")
@click.option("--enroll-durations", type=INPUT_PATH, help="Speakers file, or table of speaker and seconds of speech.")
@click.option("--test-durations", type=INPUT_PATH, help="Test archive, or table of key and seconds of speech.")
@settings_options(CalibrationSettings)
@utt2spk_option
def calibrate(
    scores: tuple[str, ...],
    output: str,
    model: str | None,
    cross_validate: bool,
    bounds: bool,
    settings: CalibrationSettings,
    **options: Any,
) -> None:
    """Turn scores into log-likelihood ratios, fusing several systems.

    With --trials it trains a calibration and writes that. With --model, or --trials and --cross-validate, it writes
    speaker, key and natural-log likelihood ratio, or NA for no evidence. The ratios are valid for recordings like
    those of the training trials. With durations, the amount of speech is a quality measure, and a trial with less than
    half of the shortest training duration is NA.
    """
    from speechtools.io.hdf5.model_file import read_model, write_model
    from speechtools.io.tables.trials import write_scores
    from speechtools.workflows.scores import calibration

    inputs = calibration.CalibrationInputs(scores or ("-",), **options)
    if model:
        if inputs.trials or cross_validate or settings.get_changes():
            raise click.UsageError("--model applies a trained calibration. Omit the options that train one.")
        write_scores(calibration.apply_calibration(inputs, read_model(model, "calibration"), bounded=bounds), output)
    elif cross_validate:
        write_scores(calibration.cross_validate_scores(inputs, settings, bounded=bounds), output)
    elif not bounds:
        raise click.UsageError("A calibration always stores its bounds. Give --no-bounds with --model instead.")
    else:
        OutputPath(binary=True).check(output)
        write_model(calibration.train_calibration(inputs, settings), output)


@command("det", example=SCORING_EXAMPLE + "speechtools det scores --trials trials --by spk2gender --plot det.png")
@scores_argument
@text_output
@trials_option
@click.option("--targets", type=INPUT_PATH, help="Instead of SCORES: the target scores, one per line.")
@click.option("--nontargets", type=INPUT_PATH, help="With --targets: the non-target scores.")
@click.option("--plot", type=OutputPath(), help="Draw the DET curves in this PNG, SVG or PDF file.")
@click.option("--tippett", type=OutputPath(), help="Draw a Tippett plot in this file.")
@click.option("--ece", type=OutputPath(), help="Draw the empirical cross-entropy plot in this file.")
@click.option("--points", type=OutputPath(), help="Write the points of the DET curves to this table.")
@click.option("--by", type=INPUT_PATH, help="Table of each speaker's or key's condition, such as spk2gender.")
@settings_options(CostSettings, "costs")
@settings_options(DetSettings)
@utt2spk_option
@json_option
def det(costs: CostSettings, settings: DetSettings, **options: Any) -> None:
    """Report the error rates of one or several systems.

    eer is interpolated between adjacent thresholds, and hull_eer lies on the convex hull; rates are in percent.
    min_dcf and act_dcf are normalized, and --json gives them for every preset. act_dcf and cllr are meaningful only
    for the output of calibrate. NA scores are excluded and counted in no_evidence. With several SCORES, --json gives a
    report for each under its name.
    """
    from speechtools.workflows.scores.detection import DetInputs, DetOutputs, report_detection

    paths = {field.name: options.pop(field.name) for field in fields(DetOutputs)}
    if len(on_stdout := [f"--{name}" for name, path in paths.items() if path in ("-", "/dev/stdout", "/dev/fd/1")]) > 1:
        raise click.UsageError(f"{' and '.join(on_stdout)} would be mixed on standard output. Give all but one a file.")
    report_detection(DetInputs(**options), DetOutputs(**paths), costs, settings)
