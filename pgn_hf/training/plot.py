"""A run's curves as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

# A panel's title, and its curves by their key in Trainer's log.
_PANELS = {
    "loss": {"loss": "training", "eval_loss": "validation"},
    "p_gen (1 generates, 0 copies)": {"p_gen": "training sample"},
    "coverage loss": {"coverage_loss": "training sample"},
}


def plot_curves(log_history: list[dict[str, float]], path: Path) -> Figure:
    logged = {key for entry in log_history for key in entry}
    panels = {title: curves for title, curves in _PANELS.items() if logged & set(curves)}
    figure = Figure(figsize=(4.2 * len(panels), 3.2), layout="constrained")
    for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for key, label in curves.items():
            if key in logged:
                entries = [entry for entry in log_history if key in entry]
                axes.plot([entry["step"] for entry in entries], [entry[key] for entry in entries], ".-", label=label)
        axes.set(title=title, xlabel="step")
        axes.set_ylim(0, 1.02 if "p_gen" in curves else None)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=120)
    return figure
