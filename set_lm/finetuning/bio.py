"""`set-lm finetune bio`."""

from .classify import finetune_classifier

finetune_bio = finetune_classifier
