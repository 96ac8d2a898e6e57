"""This package writes the process owner's workbook, reads it back, and stores the rulings."""
