"""Values as text, HTML, data frames and plots. Only the last two need the `notebook` extra."""
