-- SQLite's numbers. There, one expression can give an integer in one row and a float in the next, so both are
-- `numeric` here: an integer has no decimal places, and a float has at least one. 0.00 is the float -0.0.

create function uncarried(what text) returns void language plpgsql as $$
begin
    raise exception '% cannot be carried to PostgreSQL', what using hint = 'Use `--sandbox embedded`.';
end $$;

create function is_integer(x numeric) returns boolean language sql immutable
return scale(x) is not distinct from 0 and x between -9223372036854775808 and 9223372036854775807;

-- Every digit of a finite float. A cast would keep 15.
create function all_digits(f float8) returns numeric language plpgsql immutable strict as $$
declare
    bits bigint := ('x' || encode(float8send(abs(f)), 'hex'))::bit(64)::bigint;
    shift int := greatest(bits >> 52, 1) - 1075;
    whole numeric := sign(f)::int * ((bits & 4503599627370495) + (least(bits >> 52, 1) << 52));
begin
    if shift >= 0 then return whole * trunc(2::numeric ^ shift); end if;
    return whole * trunc(5::numeric ^ -shift) * ('1e' || shift)::numeric;
end $$;

create function power_of_ten(x numeric) returns int language sql immutable
return split_part(to_char(x, '9.99999999999999999999EEEE'), 'e', 2)::int;

create function significant(x numeric, digits int) returns numeric language sql immutable
return round(x, digits - 1 - power_of_ten(x));

-- The shortest digits keep floats in order. From 2^53, only all of them compare rightly with an integer.
create function of_float(f float8) returns numeric language plpgsql immutable strict as $$
begin
    return case when f = 'NaN' then null
                when f::text = '-0' then 0.00
                when abs(f) >= 9007199254740992 and abs(f) < 'Infinity' then all_digits(f) + 0.0
                else f::text::numeric + 0.0 end;
end $$;

-- PostgreSQL raises an error where a float would become infinite or zero.
create function to_float(x numeric) returns float8 language plpgsql immutable strict as $$
begin
    return case when x = 0 and scale(x) = 2 then '-0'::float8
                when abs(x) > 1.797693134862315807e308 then sign(x)::float8 * 'Infinity'
                when abs(x) < 2.4703282292062328e-324 then sign(x)::float8 * 0
                else x::float8 end;
end $$;

create function to_real(x numeric) returns numeric language sql immutable return of_float(to_float(x));

create function to_integer(x numeric) returns numeric language sql immutable strict
return trunc(least(greatest(x, -9223372036854775808), 9223372036854775807));

-- What an integer column keeps.
create function narrowed(x numeric) returns numeric language sql immutable
return case when x = trunc(x) and abs(x) < 9223372036854775807 then trunc(x) else x end;

-- Versions of SQLite disagree on positions that do not fit 32 bits.
create function to_position(x numeric) returns bigint language plpgsql immutable strict as $$
begin
    if abs(x) > 2147483647 then perform uncarried('a position or length of ' || x::text); end if;
    return trunc(x);
end $$;

create function row_count(x numeric) returns bigint language plpgsql as $$
begin
    if is_integer(narrowed(x)) is not true then raise exception 'datatype mismatch'; end if;
    return case when x >= 0 then x end;
end $$;

create function calculate(a numeric, op text, b numeric) returns numeric language plpgsql immutable strict as $$
declare
    whole numeric; x float8; y float8;
begin
    if op = 'mod' then
        whole := mod(to_integer(a), nullif(to_integer(b), 0));
        return case when is_integer(a) and is_integer(b) then whole else to_real(whole) end;
    elsif op = '/' and b = 0 then
        return null;
    elsif is_integer(a) and is_integer(b) then
        whole := case op when '+' then a + b when '-' then a - b when '*' then a * b else div(a, b) end;
        if is_integer(whole) then return whole; end if;
    end if;
    x := to_float(a);
    y := to_float(b);
    begin
        return of_float(case op when '+' then x + y when '-' then x - y when '*' then x * y else x / y end);
    exception when numeric_value_out_of_range then
        whole := case op when '+' then a + b when '-' then a - b when '*' then a * b else a * 1e400 / b * 1e-400 end;
        return of_float(case when abs(whole) > 1 then 'Infinity'::float8 else 0 end
                        * case when op in ('+', '-') then sign(whole) else sign(a) * sign(b) end::float8);
    end;
end $$;

create function magnitude(x numeric) returns numeric language plpgsql immutable strict as $$
begin
    if is_integer(x) and not is_integer(abs(x)) then raise exception 'integer overflow'; end if;
    return abs(x);
end $$;

create function rounded(x numeric, places bigint) returns numeric language plpgsql immutable strict as $$
declare
    f float8 := to_float(x); digits numeric;
begin
    places := least(greatest(places, 0), 30);
    if abs(f) > 4503599627370496 then return of_float(f); end if;
    if places = 0 then return trunc(f + case when f < 0 then -0.5 else 0.5 end::float8)::bigint + 0.0; end if;
    if f = 0 then return 0.0; end if;
    digits := all_digits(abs(f));
    if nudges_halves() then
        if places + trunc(floor(ln(abs(f)) / ln(2::float8)) / 3) < 15 then digits := digits * (1 + 3e-16); end if;
        digits := trunc(round(digits, places::int), 15 - power_of_ten(digits));
    end if;
    return of_float(sign(f) * to_float(round(digits, places::int) + 0.000));
end $$;

-- sum, total and avg. A sum of floats depends on their order, so they come as an array.
create function summed(xs numeric[], job text) returns numeric language plpgsql immutable as $$
declare
    x numeric; whole numeric := 0; exact boolean := true; overflowed boolean := false;
    total float8 := 0; lost float8 := 0; parts numeric[]; part float8; next float8;
begin
    xs := array_remove(xs, null);
    if coalesce(cardinality(xs), 0) = 0 then return case when job = 'total' then 0.0 end; end if;
    foreach x in array xs loop
        parts := array[x];
        if exact and is_integer(x) and is_integer(whole + x) then
            whole := whole + x;
            continue when compensates_sums();
        elsif exact then
            exact := false;
            overflowed := is_integer(x);
            if compensates_sums() then
                lost := case when abs(whole) >= 4503599627370496 then mod(whole, 16384) else 0 end;
                total := whole - lost::numeric;
            end if;
        elsif compensates_sums() and not is_integer(x) then
            overflowed := false;
        end if;
        if compensates_sums() and is_integer(x) and abs(x) >= 4503599627370496 then
            parts := array[x - mod(x, 16384), mod(x, 16384)];
        end if;
        foreach x in array parts loop
            part := to_float(x);
            next := total + part;
            lost := lost + case when abs(total) > abs(part) then total - next + part else part - next + total end;
            total := next;
        end loop;
    end loop;
    if job = 'sum' and overflowed then raise exception 'integer overflow'; end if;
    if job = 'sum' and exact then return whole; end if;
    if compensates_sums() then
        total := case when exact then whole::float8 when abs(lost) < 'Infinity' then total + lost else total end;
    end if;
    return of_float(case when job = 'avg' then total / cardinality(xs) else total end);
end $$;

-- The first value for each key, in the order of arrival.
create function firsts(xs anyarray, keys anycompatiblearray) returns anyarray language sql immutable as $$
    select array_agg(x order by n)
    from (select distinct on (key) x, n from unnest(xs, keys) with ordinality u(x, key, n) order by key, n) q
$$;
