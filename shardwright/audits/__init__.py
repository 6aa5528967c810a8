"""Verifying and inspecting TFRecord files, ours and anyone's."""
