"""The process owner's workbook, out and back."""
