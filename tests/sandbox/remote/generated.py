"""Makes up tables, parameters and SQL, from all over SQLite's dialect."""

from tests.sandbox.remote.twins import COLUMNS

_DAYS = ["2025-01-31", "2024-02-29", "2025-06-16", "2025-03-30"]
_TIMES = ["2025-01-10T09:00:00Z", "2025-01-10T09:00:00.500000Z", "2025-06-15T23:00:00Z", "2024-12-31T23:59:59.999900Z"]
_TEXTS = ["a", "A", "b", "ab ", "", "é", "2", "10", "1.50", "%", "a_", "it's", "\\"]
_CELLS = {
    "integer": [1, 1, 2, 2, 3, 0, -7],
    "money": [0.1, 0.2, 1.0, 2.0, 2.675, -19.99, 0.0, 1234.565, 1e15],
    "boolean": [True, False],
    "text": _TEXTS,
    "date": _DAYS,
    "time": _TIMES,
}
_KINDS = {"integer": "number", "money": "number", "boolean": "number", "text": "text", "date": "time", "time": "time"}
_PARAMS = {
    "number": [*_CELLS["integer"], *_CELLS["money"], True, 2**63 - 1, -(2**63), 10**30],
    "text": [*_TEXTS, "a\0b", " 2", "1e2", ["a"]],
    "time": [*_DAYS, *_TIMES, "2025-01-10 09:00", "2025-01-10T10:00:00+01:00"],
}
_LITERALS = {
    "number": ["0", "1", "2", "-3", "1.0", "0.1", "2.5", "100", "null"],
    "text": ["'" + text.replace("'", "''") + "'" for text in _TEXTS],
    "time": [":now", ":today", "'2025-01-10 09:00:00'"],
}
# In a form, N is a number, T a text, D a time, A any of those, B a test, and I a small integer.
_FORMS = {
    "number": "(A + N);(N - N);(N * N);(N / N);(N % N);(- N);(+ N);abs(N);round(N);round(N, I);min(N, N);max(N, N, N);"
    "coalesce(N, N);nullif(N, A);iif(B, N, N);case when B then N end;case A when A then N else N end;length(A);"
    "instr(T, T);cast(A as integer);cast(A as real);(B);days_between(D, D);julianday(D);unixepoch(D);(N + N * N - N);"
    "(julianday(D) - julianday(D));coalesce(N, T);sign(N);unicode(T);(N & I);json_extract(json_array(A, A), '$[1]')",
    "text": "(A || A);lower(T);upper(A);substr(A, I);substr(T, I, I);trim(T);rtrim(T, T);ltrim(T, T);replace(T, T, A);"
    "ifnull(T, D);max(T, D);nullif(T, T);cast(A as text);case when B then T else T end;strftime('%m/%d %W', D);time(D);"
    "printf('%5.2f %s', N, T);typeof(A);hex(A);quote(A);json_object('k', A);substr(D, 1, 10);cast(T as blob)",
    "time": "date(D);datetime(D, I || ' days');date(D, '+1 month');date(D, 'start of year', 'weekday 1');min(D, D);"
    "coalesce(D, D);datetime(D, '-1.5 hours');date(D, '+01:00');datetime(D, 'start of day');date(N, 'unixepoch')",
    "test": "A = A;N = N;A < A;N >= N;D <= D;D > D;T <> T;A is A;A is not A;A is null;A is not null;A in (A, A);"
    "A not in (A);A between A and A;T like T;A not like T || '%';T like T escape '\\';T = T collate nocase;"
    "B and B;B or B;not B;(B or B) and B;N;T glob T;D like :today || '%';date(D) = D;(A, A) = (A, A)",
}
_AGGREGATES = {
    "number": "count(*);count(A);count(distinct A);sum(N);sum(distinct N);avg(N);total(N);min(N);max(N);round(sum(N), 2);"
    "count(*) filter (where B);sum(T);sum(N) over (order by A);row_number() over (partition by A)",
    "text": "group_concat(A);group_concat(distinct A);group_concat(T, '/');max(T);json_group_array(A);lag(T) over ()",
    "time": "min(D);max(D)",
}


class Maker:
    def __init__(self, random):
        self.random, self.pick, self.aliases, self.commons = random, random.choice, 0, []

    def chance(self, share):
        return self.random.random() < share

    def rows(self):
        return {
            table: [
                [None if self.chance(0.12) else self.pick(_CELLS[kind]) for kind in columns.values()]
                for _ in range(self.pick([6, 8, 4, 1, 0, 7]))
            ]
            for table, columns in COLUMNS.items()
        }

    def params(self):
        return {kind: None if self.chance(0.1) else self.pick(values) for kind, values in _PARAMS.items()}

    def kind(self):
        return self.pick(["number", "number", "text", "time"])

    def filled(self, forms, seen, depth):
        def part(letter):
            if letter == "I":
                return str(self.pick([1, 2, 0, 3, -1, -2]))
            kind = {"N": "number", "T": "text", "D": "time", "B": "test"}.get(letter) or self.kind()
            return self.expression(kind, seen, depth)

        form = self.pick(forms.split(";"))
        return "".join(part(letter) if letter in "NTDABI" else letter for letter in form)

    def expression(self, kind, seen, depth):
        """`seen` has the columns in reach, each with its kind."""
        if depth > 0 and self.chance(0.08):
            if kind != "test":
                return f"({self.select([kind], seen, depth - 1)})"
            test = self.pick(["exists", f"{self.filled('A', seen, 0)} in", f"{self.filled('N', seen, 0)} not in"])
            return f"{test} ({self.select([self.kind()], seen, depth - 1)})"
        if kind == "test":
            return self.filled(_FORMS[kind], seen, depth - 1)
        if depth > 0 and self.chance(0.5):
            return self.filled(_FORMS[kind], seen, depth - 1)
        columns = [name for name, its in seen if its == kind]
        return self.pick(columns if columns and self.chance(0.7) else [*_LITERALS[kind], *[f":{kind}"] * 4])

    def source(self, depth):
        self.aliases += 1
        alias = f"t{self.aliases}"
        if depth > 0 and self.chance(0.25):
            kinds = ["number", self.kind(), self.kind()]
            inner = self.query(kinds, depth - 1)
            columns = [(f"{alias}.r{n}", kind) for n, kind in enumerate(kinds)]
            if self.chance(0.4):
                return f"({inner}) {alias}", columns
            self.commons.append(f"{alias} as {'materialized ' * self.chance(0.8)}({inner})")
            return alias, columns
        table = self.pick(list(COLUMNS))
        return f"{table} {alias}", [(f"{alias}.{name}", _KINDS[kind]) for name, kind in COLUMNS[table].items()]

    def select(self, kinds, outer, depth, ends=True):
        tables, own = self.source(depth)
        for _ in range(self.pick([0, 0, 0, 1, 1, 2]) if depth > 0 else 0):
            table, columns = self.source(depth)
            name, kind = self.pick(columns)
            equal = f"{name} = {self.expression(kind, own, 0)}"
            own = own + columns
            test = equal if self.chance(0.8) else self.expression("test", own, 1)
            tables += f" {self.pick(['join', 'left join', 'cross join', 'full join'])} {table} on {test}"
        seen = own + outer
        tail = f" where {self.expression('test', seen, depth)}" if self.chance(0.5) else ""
        items = [self.expression(kind, seen, depth) for kind in kinds]
        if self.chance(0.3):
            items = [
                self.filled(_AGGREGATES[kind], own, min(depth, 1)) if self.chance(0.7) else item
                for kind, item in zip(kinds, items, strict=True)
            ]
            if self.chance(0.7):
                tail += " group by " + ", ".join(name for name, _ in self.random.sample(own, self.pick([1, 1, 2])))
                tail += " having count(*) < 3" * self.chance(0.2)
        distinct = self.chance(0.15)
        listed = ", ".join(f"{item} as r{n}" for n, item in enumerate(items))
        terms = [f"r{n}" for n in range(len(kinds))] + [name for name, _ in own if not distinct]
        return f"select {'distinct ' * distinct}{listed} from {tables}{tail}{self.ending(terms) if ends else ''}"

    def ending(self, terms):
        ways = ["", "", " desc", " desc", " nulls last"]
        order = ", ".join(self.pick(terms) + self.pick(ways) for _ in range(self.pick([1, 1, 2])))
        return f" order by {order}" * self.chance(0.4) + self.pick([" limit 3", " limit 2 offset 1", *[""] * 6])

    def query(self, kinds=None, depth=2):
        kinds = kinds or [self.kind() for _ in range(self.pick([1, 2, 3]))]
        if self.chance(0.88):
            return self.select(kinds, [], depth)
        first, *rest = (self.select(kinds, [], min(depth, 1), ends=False) for _ in range(self.pick([2, 2, 3])))
        others = "".join(self.pick([" union ", " union all ", " except ", " intersect "]) + part for part in rest)
        return first + others + self.ending([str(n + 1) for n in range(len(kinds))])

    def statement(self, *, writes):
        self.commons = []
        sql = self.effect() if writes else self.query(depth=self.pick([1, 1, 2]))
        return f"with {', '.join(self.commons)} {sql}" if self.commons else sql

    def effect(self):
        table = self.pick(list(COLUMNS))
        seen = [(f"{table}.{name}", _KINDS[kind]) for name, kind in COLUMNS[table].items()]
        chosen = self.random.sample(list(COLUMNS[table]), 2)
        kinds = [_KINDS[COLUMNS[table][name]] for name in chosen]
        into, way = (
            f"insert into {table} ({', '.join(chosen)})",
            self.pick(["update", "update", "delete", "values", ""]),
        )
        if way == "values":
            rows = [", ".join(self.expression(kind, [], 2) for kind in kinds) for _ in range(self.pick([1, 2]))]
            return f"{into} values ({'), ('.join(rows)})"
        if not way:
            return f"{into} {self.query(kinds, 1)}"
        changes = ", ".join(f"{name} = {self.expression(k, seen, 2)}" for name, k in zip(chosen, kinds, strict=True))
        start = f"update {table} set {changes}" if way == "update" else f"delete from {table}"
        return f"{start} where {self.expression('test', seen, 2)}"
