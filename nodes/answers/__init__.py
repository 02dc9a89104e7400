"""The kinds of answer: text, record, label and call. Each says what its parts are, and when two are the same."""
