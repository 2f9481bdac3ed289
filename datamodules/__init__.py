"""The LightningDataModules serve a generated language, or a text, as batches."""

from datamodules.base import CorpusDataModule
from datamodules.language import LanguageDataModule
from datamodules.text import TextDataModule

__all__ = ["CorpusDataModule", "LanguageDataModule", "TextDataModule"]
