# The ready-made judge. Add a criterion, a model or examples here to change it.
like: faithfulness
