"""The curated matrix and the generated facts about real wheels."""
