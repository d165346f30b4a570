"""Charts as plotly figures. Import these only when a plot is asked for, as plotly loads slowly."""
