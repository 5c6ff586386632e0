"""A domain as PPDDL (Younes and Littman 2004), and as plain PDDL with an action for each effect."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from robotrl.store.skills import Domain, Effect, Operator

_SECOND, _UNTRIED = 0.005, 0.1  # what a second and a lack of executions cost, beside −log chance
_WHOLE = 10_000  # costs are whole numbers


class Action(NamedTuple):
    name: str
    operator: Operator
    effect: Effect
    cost: int


def cost(chance: float) -> int:
    return round(-_WHOLE * math.log(chance))


def determinised(domain: Domain) -> Iterator[Action]:
    """The cheapest plan is the likeliest, and among those the quickest."""
    for operator in domain.operators:
        for number, effect in enumerate(operator.effects, 1):
            if effect.adds and effect.chance:
                beside = _SECOND * effect.seconds + _UNTRIED / max(operator.executions, 1)
                yield Action(
                    f"{operator.name}-{number}",
                    operator,
                    effect,
                    cost(effect.chance) + 1 + round(_WHOLE * beside),
                )


def replaced(domain: Domain, adds: Iterable[str]) -> list[str]:
    """The other symbols of the same factors."""
    factors = {each.factor for each in domain.symbols if each.name in adds}
    return [each.name for each in domain.symbols if each.factor in factors and each.name not in adds]


def ppddl(domain: Domain) -> str:
    def chances(operator: Operator) -> Iterator[str]:
        for effect in operator.effects:
            verb = "decrease" if effect.reward < 0 else "increase"
            yield f"{effect.chance:.6f} (and {_changes(domain, effect)} ({verb} (reward) {abs(effect.reward):.6f}))"
        if (stop := 1 - sum(effect.chance for effect in operator.effects)) > 0.002:
            yield f"{stop:.6f} (not (running))"

    lines = "\n      "
    actions = (
        _action(each.name, each, f"(probabilistic{lines}{lines.join(chances(each))})")
        for each in domain.operators
    )
    return _domain(domain, "  (:requirements :strips :probabilistic-effects :rewards)", "", actions)


def pddl(domain: Domain) -> str:
    actions = (
        _action(name, operator, f"(and {_changes(domain, effect)} (increase (total-cost) {price}))")
        for name, operator, effect, price in determinised(domain)
    )
    return _domain(
        domain, "  (:requirements :strips :action-costs)", "  (:functions (total-cost))\n", actions
    )


def problem(domain: Domain, goal: Iterable[str]) -> str:
    """For the plain domain, from the room's start."""
    return (
        "(define (problem goal) (:domain skills)\n"
        f"  (:init (running) {_all(domain.start)} (= (total-cost) 0))\n"
        f"  (:goal (and {_all(goal)}))\n"
        "  (:metric minimize (total-cost)))\n"
    )


def _domain(domain: Domain, requirements: str, functions: str, actions: Iterable[str]) -> str:
    predicates = "".join(f"\n    ({each.name})" for each in domain.symbols)
    head = f"(define (domain skills)\n{requirements}\n  (:predicates (running){predicates})\n"
    return f"{head}{functions}{''.join(actions)})\n"


def _action(name: str, operator: Operator, effect: str) -> str:
    needs = _all(("running", *operator.needs))
    return f"  (:action {name}\n    :parameters ()\n    :precondition (and {needs})\n    :effect {effect})\n"


def _changes(domain: Domain, effect: Effect) -> str:
    return " ".join([_all(effect.adds), *(f"(not ({name}))" for name in replaced(domain, effect.adds))])


def _all(names: Iterable[str]) -> str:
    return " ".join(f"({name})" for name in names)
