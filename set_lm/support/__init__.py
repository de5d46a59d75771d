"""What every job needs: errors, safe files, tables, presets, progress and finding models. No torch."""
