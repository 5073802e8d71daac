"""The meaning of a rule's obligation, in SMT-LIB.

Every operation is stated on exact integers and then wrapped to its type. Exact integers are
either Z3's own, which suit linear arithmetic, or bit vectors that grow so as never to overflow.
"""

import functools
import json
from typing import Any, NamedTuple

import z3

Json = Any

# The greatest power of two that a guard can work out.
MAX_EXPONENT = 126


class Number(NamedTuple):
    """An exact integer, and a number of bits that holds it in two's complement."""

    text: str
    width: int


class NeedsBits(Exception):
    """The theory of integers has no such operation."""


class Integers:
    def solver(self) -> Any:
        return z3.SimpleSolver()

    def sort(self, width: int) -> str:
        return "Int"

    def literal(self, value: int, width: int) -> str:
        return str(value) if value >= 0 else f"(- {-value})"

    def apply(self, op: str, width: int, a: Number, b: Number) -> str:
        if op.startswith("bv"):
            raise NeedsBits
        return f"({op} {a.text} {b.text})"

    def extend(self, a: Number, width: int) -> str:
        return a.text

    def wrap(self, a: Number, signed: bool, bits: int) -> str:
        bias, size = signed << (bits - 1), 1 << bits
        wrapped = f"(- (mod (+ {a.text} {bias}) {size}) {bias})"
        return f"(ite (<= (- {bias}) {a.text} {size - bias - 1}) {a.text} {wrapped})"


class BitVectors:
    def solver(self) -> Any:
        return z3.SolverFor("QF_BV")

    def sort(self, width: int) -> str:
        return f"(_ BitVec {width})"

    def literal(self, value: int, width: int) -> str:
        return f"(_ bv{value % (1 << width)} {width})"

    def apply(self, op: str, width: int, a: Number, b: Number) -> str:
        x, y = self.extend(a, width), self.extend(b, width)
        if op == "mod":
            return f"(bvsmod {x} (ite (bvslt {y} (_ bv0 {width})) (bvneg {y}) {y}))"
        if op == "div":
            return f"(bvsdiv (bvsub {x} {self.apply('mod', width, a, b)}) {y})"
        names = {"+": "bvadd", "-": "bvsub", "*": "bvmul", "<": "bvslt", "<=": "bvsle"}
        return f"({names.get(op, op)} {x} {y})"

    def extend(self, a: Number, width: int) -> str:
        if width < a.width:
            return f"((_ extract {width - 1} 0) {a.text})"
        return f"((_ sign_extend {width - a.width}) {a.text})"

    def wrap(self, a: Number, signed: bool, bits: int) -> str:
        return f"((_ zero_extend {int(not signed)}) {self.extend(a, bits)})"


def refutation(obligation: Json, theory: Integers | BitVectors) -> str:
    """A query that is satisfiable when the guard passes, and yet the result differs or is undefined."""
    query = Query(theory)
    query.assume(query.holds(query.number(obligation["guard"])))
    before = query.lanes(obligation["pattern"])
    for condition in query.shifts_defined:
        query.assume(condition)
    after = query.lanes(obligation["result"])
    equal = [query.test("=", a, b) for a, b in zip(before, after, strict=True)]
    query.assume(f"(not (and {' '.join(equal + query.shifts_defined)}))")
    return "\n".join(query.lines)


def limits(node: Json) -> tuple[int, int]:
    least = -(node["signed"] << (node["bits"] - 1))
    return least, least + (1 << node["bits"]) - 1


class Arithmetic:
    """Exact integers, where a truth is 0 or 1, and the statements that define them."""

    def __init__(self, theory: Integers | BitVectors) -> None:
        self.theory = theory
        self.lines: list[str] = []

    def assume(self, condition: str) -> None:
        self.lines.append(f"(assert {condition})")

    def define(self, text: str, width: int) -> Number:
        name = f"t{len(self.lines)}"
        self.lines.append(f"(define-fun {name} () {self.theory.sort(width)} {text})")
        return Number(name, width)

    def unknown(self, name: str, least: int, greatest: int) -> Number:
        value = Number(name, max(self.of(least).width, self.of(greatest).width))
        self.lines.append(f"(declare-const {name} {self.theory.sort(value.width)})")
        self.assume(self.within(value, least, greatest))
        return value

    def of(self, value: int | Number) -> Number:
        if isinstance(value, Number):
            return value
        width = max(value, ~value).bit_length() + 1
        return Number(self.theory.literal(value, width), width)

    def test(self, op: str, a: int | Number, b: int | Number) -> str:
        a, b = self.of(a), self.of(b)
        return self.theory.apply(op, max(a.width, b.width), a, b)

    def holds(self, a: Number) -> str:
        return self.test("distinct", a, 0)

    def within(self, a: Number, least: int, greatest: int) -> str:
        return f"(and {self.test('<=', least, a)} {self.test('<=', a, greatest)})"

    def choose(self, condition: str, a: int | Number, b: int | Number) -> Number:
        a, b = self.of(a), self.of(b)
        width = max(a.width, b.width)
        return self.define(
            f"(ite {condition} {self.theory.extend(a, width)} {self.theory.extend(b, width)})", width
        )

    def primitive(self, op: str, a: int | Number, b: int | Number, width: int | None = None) -> Number:
        a, b = self.of(a), self.of(b)
        width = width or (a.width + b.width if op == "*" else max(a.width, b.width) + 1)
        return self.define(self.theory.apply(op, width, a, b), width)

    def negate(self, a: Number) -> Number:
        return self.primitive("-", 0, a)

    def magnitude(self, a: Number) -> Number:
        return self.choose(self.test("<", a, 0), self.negate(a), a)

    def shift_right(self, a: Number, by: Number, bits: int) -> Number:
        """A negative amount shifts left. Only amounts of at most `bits` either way come out right."""
        width = max(a.width, bits + 1, by.width + 1)
        left = self.primitive("bvshl", a, self.negate(by), width)
        return self.choose(self.test("<", by, 0), left, self.primitive("bvashr", a, by, width))

    def rounding_shift_right(self, a: Number, by: Number, bits: int) -> Number:
        last_bit = self.primitive("bvand", self.shift_right(a, self.primitive("-", by, 1), bits), 1)
        return self.primitive(
            "+", self.shift_right(a, by, bits), self.choose(self.test("<", 0, by), last_bit, 0)
        )

    def exact(self, op: str, args: list[Number]) -> Number:
        """The operations that do not depend on a type."""
        symbols = {
            "add": "+",
            "sub": "-",
            "mul": "*",
            "bitwise_and": "bvand",
            "bitwise_or": "bvor",
            "bitwise_xor": "bvxor",
        }
        comparisons = {"eq": "=", "ne": "distinct", "lt": "<", "le": "<="}
        match op, args:
            case _, [a, b] if op in symbols:
                return self.primitive(symbols[op], a, b)
            case _, [a, b] if op in comparisons:
                return self.choose(self.test(comparisons[op], a, b), 1, 0)
            case "div" | "mod", [a, b]:
                return self.choose(self.holds(b), self.primitive(op, a, b), 0)
            case "div_round_to_zero" | "mod_round_to_zero", [a, b]:
                of_magnitude = self.exact(op[:3], [self.magnitude(a), b])
                return self.choose(self.test("<", a, 0), self.negate(of_magnitude), of_magnitude)
            case "min", [a, b]:
                return self.choose(self.test("<", a, b), a, b)
            case "max", [a, b]:
                return self.choose(self.test("<", a, b), b, a)
            case "and" | "or", [a, b]:
                return self.choose(f"({op} {self.holds(a)} {self.holds(b)})", 1, 0)
            case "not", [a]:
                return self.choose(self.holds(a), 0, 1)
            case "bitwise_not", [a]:
                return self.primitive("-", -1, a)
            case "select", [condition, a, b]:
                return self.choose(self.holds(condition), a, b)
            case "mux", [index, *values, result]:
                for position, value in enumerate(values):
                    result = self.choose(self.test("=", index, position), value, result)
                return result
            case "cast" | "reinterpret" | "likely", [a]:
                return a
            case "abs", [a]:
                return self.magnitude(a)
            case "absd", [a, b]:
                return self.magnitude(self.primitive("-", a, b))
            case "halving_add" | "halving_sub", _:
                return self.primitive("div", self.exact(op.removeprefix("halving_"), args), 2)
            case "rounding_halving_add", [a, b]:
                return self.exact("halving_add", [a, self.primitive("+", b, 1)])
            case _ if op.startswith(("widening_", "widen_right_", "saturating_")):
                return self.exact(op.rpartition("_")[2], args)
        raise NotImplementedError(f"the prover does not know `{op}`")


class Query(Arithmetic):
    """Assumes, as the language does, that no `i32` or `i64` operation overflows."""

    def __init__(self, theory: Integers | BitVectors) -> None:
        super().__init__(theory)
        self.known: dict[str, list[Number]] = {}
        self.shifts_defined: list[str] = []

    def number(self, term: Json) -> Number:
        """The value of a guard, or of what a `fold` encloses."""
        key = json.dumps(term)
        if key not in self.known:
            self.known[key] = [self.of(term) if isinstance(term, int) else self.compound_number(term)]
        return self.known[key][0]

    def compound_number(self, term: Json) -> Number:
        match term:
            case ["value", node]:
                return self.lanes(node)[0]
            case ["isconst"]:
                return self.unknown(f"answer{len(self.lines)}", 0, 1)
            case ["canprove", node]:
                answer = self.unknown(f"answer{len(self.lines)}", 0, 1)
                for lane in self.lanes(node):
                    self.assume(self.test("<=", answer, lane))
                return answer
            case ["lower" | "upper" as side, node]:
                bound = self.unknown(f"{side}{len(self.lines)}", *limits(node))
                for lane in self.lanes(node):
                    self.assume(
                        self.test("<=", bound, lane) if side == "lower" else self.test("<=", lane, bound)
                    )
                return bound
            case ["overflows", operand, least, greatest]:
                return self.choose(self.within(self.number(operand), least, greatest), 0, 1)
            case ["log2" | "exp2" as op, operand]:
                a, result = self.number(operand), self.of(-1)
                for exponent in range(a.width if op == "log2" else MAX_EXPONENT + 1):
                    given, value = (1 << exponent, exponent) if op == "log2" else (exponent, 1 << exponent)
                    result = self.choose(self.test("=", a, given), value, result)
                return result
        return self.exact(term[0], [self.number(operand) for operand in term[1:]])

    def lanes(self, node: Json) -> list[Number]:
        key = json.dumps(node)
        if key not in self.known:
            args = [self.lanes(arg) for arg in node["args"]]
            self.known[key] = [self.lane(node, args, lane) for lane in range(node["lanes"])]
        return self.known[key]

    def lane(self, node: Json, args: list[list[Number]], lane: int) -> Number:
        match node["op"], node["detail"]:
            case "variable", name:
                return self.unknown(f"{name}.{lane}", *limits(node))
            case "number", term:
                return self.stored(node, "number", self.number(term))
            case "broadcast", _:
                return args[0][0]
            case "ramp", _:
                return self.operate(node, "add", [args[0][0], self.primitive("*", args[1][0], lane)])
            case "slice", [start, stride]:
                return args[0][int(start + stride * lane)]
            case "interleave", _:
                return args[lane % len(args)][lane // len(args)]
            case "concat", _:
                return [value for arg in args for value in arg][lane]
            case "reduce", op:
                run = len(args[0]) // node["lanes"]
                return functools.reduce(
                    lambda a, b: self.operate(node, op, [a, b]), args[0][lane * run :][:run]
                )
        return self.operate(node, node["op"], [arg[lane % len(arg)] for arg in args])

    def operate(self, node: Json, op: str, args: list[Number]) -> Number:
        if "shift" not in op:
            return self.stored(node, op, self.exact(op, args))
        *factors, by = args
        bits = node["bits"] * len(factors)
        self.shifts_defined.append(self.within(by, 1 - bits, bits - 1))
        shift = self.rounding_shift_right if op.startswith("rounding") else self.shift_right
        value = factors[0] if len(factors) == 1 else self.exact("mul", factors)
        return self.stored(node, op, shift(value, self.negate(by) if op.endswith("left") else by, bits))

    def stored(self, node: Json, op: str, value: Number) -> Number:
        """What is left of the exact result of `op` in the type of `node`."""
        signed, bits = node["signed"], node["bits"]
        least, greatest = limits(node)
        width = bits + (not signed)
        if op.startswith("saturating") or op.endswith("mul_shift_right"):
            value = self.exact("max", [self.exact("min", [value, self.of(greatest)]), self.of(least)])
        elif signed and bits >= 32 and op in ("add", "sub", "mul", "div", "number"):
            self.assume(self.within(value, least, greatest))
        elif op not in ("min", "max", "select", "mod", "eq", "ne", "lt", "le", "and", "or", "not"):
            return self.define(self.theory.wrap(value, signed, bits), width)
        return self.define(self.theory.extend(value, width), width)
