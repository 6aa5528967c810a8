"""Which names in --split-group and --keep-columns may stand for a tag of a DICOM header."""


def is_dicom_keyword(name: str) -> bool:
    """As the standard spells it, such as PatientID. A column of that name comes first."""
    from pydicom.datadict import tag_for_keyword  # 0.1 s that other builds are spared

    return bool(name) and tag_for_keyword(name) is not None
