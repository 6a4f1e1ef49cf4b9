"""Messages name an argument in Python, and its option in a command."""

import pickle

from nbfast.core.errors import InputError, either, in_command, log, named

MESSAGE = f"{named('n_sd')} is bad{either(' here')}. Pass {named('test', 'wald')} or {named('qc', True)}."
IN_PYTHON = "n_sd is bad here. Pass test='wald' or qc=True."


def test_an_error_carries_its_arguments_also_from_another_process():
    error = pickle.loads(pickle.dumps(InputError(MESSAGE)))
    assert (str(error), error.arguments) == (IN_PYTHON, ("n_sd", "test", "qc"))
    assert in_command(error.marked, "--{}".format) == "--n_sd is bad. Pass --test wald or --qc."


def test_a_note_is_logged_in_the_words_of_python(caplog):
    log.warning("%s", MESSAGE)
    assert caplog.messages == [IN_PYTHON]
    assert caplog.records[0].marked == MESSAGE
