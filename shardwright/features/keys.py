"""The keys that the TensorFlow Object Detection API and Model Garden read. Each is its feature's role too."""

XMIN, YMIN, XMAX, YMAX = BOX = tuple(f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax"))
CLASS_ID, CLASS_TEXT = "image/object/class/label", "image/object/class/text"
AREA, IS_CROWD, DIFFICULT = "image/object/area", "image/object/is_crowd", "image/object/difficult"
INSTANCE_MASK = "image/object/mask"
POINT_X, POINT_Y, POINT_VISIBILITY, POINT_TEXT, POINT_COUNT = (
    f"image/object/keypoint/{name}" for name in ("x", "y", "visibility", "text", "num")
)
CORNER_X, CORNER_Y = "image/object/corners/x", "image/object/corners/y"
CLASS_MASK, CLASS_MASK_FORMAT = "image/segmentation/class/encoded", "image/segmentation/class/format"
CAPTION = "image/caption"
IGNORE = 255  # in a mask of classes
LABEL_MAP = "label_map.pbtxt"


# The lists of a record with objects, for each of --targets.
LIST_TYPES = {
    "boxes": dict.fromkeys(BOX, "float")
    | {CLASS_ID: "int64", CLASS_TEXT: "bytes", AREA: "float", IS_CROWD: "int64", DIFFICULT: "int64"},
    "oriented-boxes": {CORNER_X: "float", CORNER_Y: "float"},
    "instances": {INSTANCE_MASK: "bytes"},
    "keypoints": {
        POINT_X: "float",
        POINT_Y: "float",
        POINT_VISIBILITY: "int64",
        POINT_TEXT: "bytes",
        POINT_COUNT: "int64",
    },
}
