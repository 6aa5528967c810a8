"""Anyone's TFRecord files: finding them, and inferring what they hold."""
