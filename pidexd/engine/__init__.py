"""The engine under reviews, batches and lane tests: it keeps, resumes and ends runs."""
