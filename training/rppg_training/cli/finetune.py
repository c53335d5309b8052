"""`rppg-edge finetune`."""

from dataclasses import asdict

import click

from rppg_training.cli.options import POSITIVE, run_options, video_options
from rppg_training.datasets.videos import Videos
from rppg_training.recipes.options import RunOptions

_TITLES = {
    "mae_bpm": "Mean error of the rate, bpm",
    "snr_db": "SNR of the pulse, dB",
    "painted_snr_db": "SNR of painted pulses, dB",
    "pulse_level": "Output level with a pulse",
    "pulse_free_level": "Output level without one",
    "pulse_free_snr_db": "SNR without a pulse, dB",
}


@click.command(context_settings={"show_default": True})
@click.argument("checkpoint")
@video_options
@run_options
@click.option("--epochs", type=click.IntRange(1), default=1, help="For lite, an epoch is 400 steps.")
@click.option("--learning-rate", type=POSITIVE, help="[default: 3e-3 for lite, 1e-5 for UP-Phys, 1e-4 for TDA-Phys]")
@click.option(
    "--labels", is_flag=True, help="Let lite learn from the videos' waveforms or rates. TDA-Phys always does."
)
@click.option("--backbone-weights", metavar="FILE_OR_NAME", help="TDA-Phys's pretrained backbone, if it has moved.")
def command(
    checkpoint: str,
    videos: Videos,
    options: RunOptions,
    epochs: int,
    learning_rate: float | None,
    labels: bool,
    backbone_weights: str | None,
) -> None:
    """Adapt CHECKPOINT (lite, up-phys or a file) to a camera's footage, with or without labels.

    If the result is worse on held-out footage, the starting weights are written instead. The shipped up-phys is a
    16 px network, trained with labels and written into the 128 px layout.
    """
    from rppg_training.checkpoints import load_checkpoint
    from rppg_training.evaluation.report import cell
    from rppg_training.networks.tda_phys import TdaPhys
    from rppg_training.recipes.clips import with_pulse
    from rppg_training.recipes.finetuning.run import finetune, uses_labels
    from rppg_training.recipes.finetuning.segments import SHORTEST_SEGMENT_S
    from rppg_training.recipes.jobs import with_waveform

    start = load_checkpoint(checkpoint, backbone_weights)
    labels = uses_labels(start, labels)
    recordings = videos.load(start.spec, SHORTEST_SEGMENT_S, need_labels=labels)
    if isinstance(start, TdaPhys):
        recordings = with_waveform(with_pulse(recordings), videos.skip_unusable)
    outcome = finetune(start, recordings, options, epochs, learning_rate, labels)
    if outcome is None:
        return
    if outcome.comparison:
        before, after = asdict(outcome.comparison).values()
        click.echo(f"Held out: {outcome.held_out}\n{'':28}{'before':>8}{'after':>8}")
        for name, title in _TITLES.items():
            if (before[name], after[name]) != (None, None):
                click.echo(f"{title:28}{cell(before[name], '.2f'):>8}{cell(after[name], '.2f'):>8}")
    if outcome.fault:
        click.echo(f"Wrote the starting weights to {options.output}: {outcome.fault}")
    else:
        click.echo(f"Wrote the fine-tuned weights to {options.output}")
