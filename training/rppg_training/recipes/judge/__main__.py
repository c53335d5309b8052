"""`python -m rppg_training.recipes.judge`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import chain
from pathlib import Path

import click
import numpy as np
import torch
from tqdm import tqdm

from rppg_edge import open_engine
from rppg_edge.engines.base import Engine
from rppg_edge.engines.manifest import StreamSpec
from rppg_edge.vitals.judge import OUTCOMES, Panel
from rppg_training.checkpoints import load_checkpoint
from rppg_training.recipes.judge.examples import Example, examples_of, run_model, tidied
from rppg_training.recipes.judge.filming import film
from rppg_training.recipes.judge.fit import fit_panel, save_panels
from rppg_training.recipes.judge.repainting import repaint
from rppg_training.recipes.judge.tapes import Tape, record
from rppg_training.synthetic.portraits import Portraits, load_portraits
from rppg_training.synthetic.recorded import Record, load_records
from rppg_training.synthetic.takes import Take, load_takes

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_PAINTINGS = 10  # of each tape that has no pulse and no lamp
_TIDIED_CHANCE, _OTHER_MODEL_CHANCE, _PAINTED_SHARE = 0.4, 0.8, 0.25  # paintings are many, and get those less often
Materials = tuple[Portraits, Sequence[Take], Sequence[Record]]


@click.command(context_settings={"show_default": True})
@click.option("--data", type=_FOLDER, required=True, help="A folder of portrait pictures.")
@click.option("--footage", type=_FOLDER, help="Videos of faces.")
@click.option("--pulses", type=_FOLDER, multiple=True, help="A folder of real pulses, as .npz files.")
@click.option(
    "--model", "models", multiple=True, default=["lite"], help="The first reads every trial; any others, some."
)
@click.option("--trials", type=click.IntRange(1), default=900)
@click.option("--steps", type=click.IntRange(40), default=5000)
@click.option(
    "--tapes", type=click.Path(file_okay=False, path_type=Path), required=True, help="Keeps trials for the next fit."
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="An .npz file.")
def main(
    data: Path,
    footage: Path | None,
    pulses: Sequence[Path],
    models: Sequence[str],
    trials: int,
    steps: int,
    tapes: Path,
    output: Path,
) -> None:
    """Fit the judge that the runtime ships as weights/judge.npz."""

    records = load_records(pulses)

    @cache
    def materials() -> Materials:
        takes = load_takes(footage, load_checkpoint("lite")) if footage else []
        return load_portraits(data, "train", torch.device("cpu")), takes, records

    tapes.mkdir(parents=True, exist_ok=True)
    rates: list[Example] = []
    hrvs: list[Example] = []
    with ExitStack() as stack:
        networks = [stack.enter_context(open_engine(model, "onnx-cpu")) for model in models]
        classical = [stack.enter_context(open_engine(model)) for model in ("pos", "chrom")]
        for number in tqdm(range(trials), "Trials", disable=None):
            engines = networks if number % 6 else classical  # whose crop is narrower
            tape = tape_of(number, tapes, materials, engines[0].manifest.spec)
            for more_rates, more_hrvs in read_trial(number, tape, engines, records) if tape else ():
                rates += more_rates
                hrvs += more_hrvs
    panels = {"rate": _fit(rates, (48, 24, len(OUTCOMES)), steps), "hrv": _fit(hrvs, (12, 2), max(steps // 8, 40))}
    save_panels(panels, output)
    click.echo(f"Wrote {output}, from {len(rates)} rhythms and {len(hrvs)} spans of beats")


def tape_of(number: int, tapes: Path, materials: Callable[[], Materials], spec: StreamSpec) -> Tape | None:
    path = tapes / f"{number}.npz"
    if not path.exists():
        if not (tape := record(*film(np.random.default_rng([0, number]), *materials(), _is_bare(number)), spec)):
            return None
        tape.save(path)
    return Tape.load(path)


def read_trial(
    number: int, tape: Tape, engines: Sequence[Engine], records: Sequence[Record]
) -> Iterator[tuple[list[Example], list[Example]]]:
    """The first engine reads every painting of the tape, and the others some."""
    rng = np.random.default_rng([1, number])
    is_blank = not (len(tape.truth.beats_s) or tape.truth.lamp_bpm)
    paintings = (repaint(rng, tape, records, not _is_bare(number)) for _ in range(_PAINTINGS * is_blank))
    for each in chain([] if _is_bare(number) else [tape], paintings):
        often = 1 if each is tape else _PAINTED_SHARE
        outputs = [run_model(engines[0], each)]
        if engines[1:] and rng.random() < _OTHER_MODEL_CHANCE * often:
            outputs.append(run_model(engines[int(rng.integers(1, len(engines)))], each))
        if rng.random() < _TIDIED_CHANCE * often:
            outputs.append(tidied(rng, outputs[-1]))
        yield from (examples_of(rng, each, output) for output in outputs)


def _is_bare(number: int) -> bool:
    return number % 7 < 3


def _fit(examples: list[Example], widths: tuple[int, ...], steps: int) -> Panel:
    if not examples:
        raise click.ClickException("too few trials gave a pulse to fit on; raise --trials")
    names = tuple(examples[0].evidence)
    evidence = np.array([[example.evidence[name] for name in names] for example in examples], np.float32)
    outcomes, weights = np.array([example[1:] for example in examples]).T
    return fit_panel(names, evidence, outcomes, weights, widths, steps)


if __name__ == "__main__":
    main()
