"""The base of the compiler's models, which check themselves when they are made."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ValidationError

from lathe.errors import InputError


class Checked(BaseModel):
    """A model whose constructor raises an `InputError` of one sentence, since users meet the compiler's limits there.

    `model_validate` still raises pydantic's error, from which a file's reader names the field.
    """

    if not TYPE_CHECKING:  # Type checkers keep the signature that the fields give.

        def __init__(self, /, **fields: object) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                problem = error.errors(include_input=False)[0]
                if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                    raise cause from None
                place = ".".join(map(str, (error.title, *problem["loc"])))
                raise InputError(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None

        __init__.__pydantic_base_init__ = True  # Otherwise pydantic would call it for every nested model.
