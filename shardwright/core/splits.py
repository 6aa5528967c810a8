"""The names of splits, and the one way to find a split in the name of a file or folder."""

import re
import unicodedata
from itertools import pairwise

SPLITS = {
    "train": "train", "training": "train", "test": "test", "testing": "test", "val": "validation",
    "valid": "validation", "validation": "validation", "dev": "validation", "eval": "validation",
}  # fmt: skip
# What people run together with a split's name, as in trainset. Any other letters may make a word, such as valley.
_USUAL = "(?:data)?sets?|data|images?|imgs?|pics?|files?|dir|folder|lists?|splits?|labels?|masks?|annot[a-z]*|samples?"
_GLUED = re.compile(f"(?:{_USUAL})?({'|'.join(SPLITS)})(?:{_USUAL})?")
# The folders of the Medical Segmentation Decathlon and of nnU-Net.
_DECATHLON_FOLDER = re.compile(r"(?:images|labels)(tr|ts|val?)", re.IGNORECASE)
_DECATHLON_SPLITS = {"tr": "train", "ts": "test", "va": "val", "val": "val"}
# Longer forms, and the words of other languages. They count only among folders that all look like splits.
_OTHER_WORDS = {
    "train": re.compile("trains|treino|treinamento|entrenamiento|entrainement|apprentissage|latih|egitim"),
    "test": re.compile("tests|testes?|pruebas?|uji"),
    "validation": re.compile("validate|validating|validations|validacao|validacion|validasi|dogrulama"),
    "eval": re.compile("evaluate|evaluation"),
}
_CHINESE_SPLITS = {"训练集": "train", "测试集": "test", "验证集": "validation"}


def is_split_name(name: str) -> bool:
    return name.lower() in SPLITS


def split_kind(name: str) -> str:
    """One word for the spellings of a split: `val` and `dev` are both validation."""
    return SPLITS.get(name, name)


def fold_names(folds: int) -> list[str]:
    return [f"fold{number}" for number in range(folds)]


def is_fold(name: str) -> bool:
    return bool(re.fullmatch("fold[0-9]+", name))


def is_training(name: str) -> bool:
    return split_kind(name) == "train" or is_fold(name)


def split_order(name: str) -> tuple[int, int, str]:
    """Training first, and fold10 after fold9."""
    if is_fold(name):
        return 0, len(name), name
    return {"train": 0, "validation": 1, "test": 2}.get(split_kind(name), 3), 0, name


def held_out_order(name: str) -> tuple[int, str]:
    """Test first and training last: identical images that lie in several splits belong in the first."""
    return {"test": 0, "validation": 1, "train": 4}.get(split_kind(name), 3 if is_fold(name) else 2), name


def words_of(name: str) -> list[str]:
    """x_train, XTrain and x-train2 are all x and train."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def decathlon_split(folder: str) -> str:
    """That of a folder such as imagesTr or labelsTs. Empty for any other."""
    found = _DECATHLON_FOLDER.fullmatch(folder)
    return _DECATHLON_SPLITS[found[1].lower()] if found else ""


def split_in(name: str) -> str:
    """The last split word in a name such as train2017, seg_test, XTrain or testset, in lower case.

    It is empty if there is none, or if two splits stand side by side, as in train_val.
    """
    if split := decathlon_split(name):
        return split
    words = [glued[1] if (glued := _GLUED.fullmatch(word)) else word for word in words_of(name)]
    if any(one in SPLITS and other in SPLITS and SPLITS[one] != SPLITS[other] for one, other in pairwise(words)):
        return ""
    return next((word for word in reversed(words) if word in SPLITS), "")


def split_meant(name: str) -> str:
    """As `split_in`, and also for a name such as evaluation or treino, which is weaker evidence."""
    if split := split_in(name) or _CHINESE_SPLITS.get(name):
        return split
    words = words_of(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name)))  # without accents
    found = [split for split, others in _OTHER_WORDS.items() if any(map(others.fullmatch, words))]
    return found[0] if len(found) == 1 else ""


def split_in_path(path: str) -> str:
    """From the last part that has one."""
    return next(filter(None, map(split_in, reversed(path.split("/")))), "")
