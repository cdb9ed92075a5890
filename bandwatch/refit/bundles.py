"""A refitted bundle is its base and some lessons: from either to the other."""

from dataclasses import replace

from bandwatch.models.bundle import LESSONS, Bundle, Manifest, new_bundle
from bandwatch.models.lessons import Lessons
from bandwatch.models.store import REFIT_SUFFIX


def taught_bundle(base: Bundle, manifest: Manifest, lessons: Lessons, parent_id: str) -> Bundle:
    taught = sorted({manifest.labels[position] for position in lessons.classes})
    about = {"base_name": base.manifest.name, "parent": parent_id, "taught": taught}
    manifest = replace(
        manifest,
        name=base.manifest.name + REFIT_SUFFIX,
        provenance=base.manifest.provenance | {"refit": about},
    )
    return new_bundle(manifest, base.graphs | {LESSONS: lessons.to_bytes()})


def base_bundle(bundle: Bundle) -> Bundle:
    """The bundle that its first refit started from."""
    manifest, graphs = bundle.manifest, dict(bundle.graphs)
    if (stored := graphs.pop(LESSONS, None)) is None:
        return bundle
    count = len(manifest.labels) - Lessons.from_bytes(stored, manifest).added_classes
    provenance = dict(manifest.provenance)
    name = provenance.pop("refit", {}).get("base_name", manifest.name)
    manifest = replace(manifest, labels=manifest.labels[:count], families=manifest.families[:count])
    return new_bundle(replace(manifest, name=name, provenance=provenance), graphs)
