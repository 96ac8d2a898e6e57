-- SQLite's texts. They are `bytea` here, since PostgreSQL's own text cannot hold a NUL.

-- Most of SQLite's text functions stop at a NUL.
create function chars(t bytea) returns text language plpgsql immutable strict as $$
begin
    return convert_from(substr(t, 1, position('\x00'::bytea in t || '\x00'::bytea) - 1), 'UTF8');
end $$;

create function bytes(t text) returns bytea language plpgsql immutable strict as $$
begin
    return convert_to(t, 'UTF8');
end $$;

-- The collation `cased` knows the same letters as this machine's SQLite: those of ASCII, or all.
create function recased(t bytea, job text) returns bytea language plpgsql immutable strict as $$
declare
    pieces text[] := string_to_array(regexp_replace(encode(t, 'hex'), '..', '\&,', 'g'), '00,');
begin
    return coalesce((select string_agg(bytes(case job when 'upper' then upper(piece) else lower(piece) end),
                                       '\x00' order by n)
                     from (select chars(decode(replace(hex, ',', ''), 'hex')) collate cased, n
                           from unnest(pieces) with ordinality u(hex, n)) q(piece, n)), '');
end $$;

create function lowered(t bytea) returns bytea language sql immutable
return case when length(t) = length(chars(t)) then bytes(lower(chars(t))) else recased(t, 'lower') end;

create function raised(t bytea) returns bytea language sql immutable
return case when length(t) = length(chars(t)) then bytes(upper(chars(t))) else recased(t, 'upper') end;

create function nocase_key(t bytea) returns bytea language sql immutable
return bytes(lower(chars(t))) || '\x00'::bytea || int4send(length(t));

create function to_text(x numeric) returns bytea language plpgsql immutable strict as $$
declare
    digits numeric; kept int := 15; power int; suffix text := '';
begin
    if is_integer(x) then return bytes(x::text); end if;
    if x = 0 then return '0.0'; end if;
    if abs(x) = 'Infinity' then return bytes(replace(x::text, 'inity', '')); end if;
    digits := all_digits(to_float(x));
    if prints_17_digits() and to_float(significant(digits, 15)) <> to_float(x) then kept := 17; end if;
    digits := significant(case when kept = 17 then significant(digits, 18) else digits end, kept);
    power := power_of_ten(digits);
    if power < -4 or power >= (case when prints_17_digits() then 17 else 15 end) then
        digits := digits * ('1e' || -power)::numeric;
        suffix := 'e' || to_char(power, 'FMS900');
    end if;
    return bytes((trim_scale(digits) + 0.0)::text || suffix);
end $$;

-- The number that a text starts with, as arithmetic reads it.
create function to_number(t bytea) returns numeric language plpgsql immutable strict as $$
declare
    start text := substring(chars(t) from '^\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)');
begin
    if start is null then return 0; end if;
    if start !~ '[.eE]' and is_integer(start::numeric) then return start::numeric; end if;
    start := regexp_replace(start, '([eE][+-]?)0*[1-9]\d{4,}', '\19999');
    return of_float(abs(to_float(start::numeric)) * case when start ^@ '-' then -1 else 1 end);
end $$;

create function leading_integer(t bytea) returns numeric language sql immutable strict
return to_integer(coalesce(substring(chars(t) from '^\s*([+-]?\d+)'), '0')::numeric);

-- A text that is compared with a number column. One that is no number sorts after them all, as NaN does.
create function number_or_last(t bytea) returns numeric language sql immutable strict
return case when encode(t, 'escape') ~ '^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$' then to_number(t) else 'NaN' end;

create function is_like(t bytea, pattern bytea, mark text) returns boolean language plpgsql immutable as $$
declare
    wanted text := chars(pattern);
begin
    if length(pattern) > 50000 then raise exception 'LIKE or GLOB pattern too complex'; end if;
    -- PostgreSQL raises an error for a pattern that ends half way through an escape.
    if mark <> '' and mod(length(wanted) - length(rtrim(wanted, mark)), 2) = 1 then
        if upper('é' collate cased) <> 'é' then perform uncarried('a pattern that ends in its escape mark'); end if;
        return case when t is not null then false end;
    end if;
    return chars(t) collate cased ilike wanted escape mark;
end $$;

create function part_of(t bytea, start bigint, size bigint) returns bytea language plpgsql immutable strict as $$
declare
    whole text := chars(t);
begin
    if start < 0 then start := start + length(whole) + 1; end if;
    if size < 0 then start := start + size; size := -size; end if;
    size := least(start + size, length(whole) + 1) - greatest(start, 1);
    return case when size > 0 then bytes(substr(whole, greatest(start, 1)::int, size::int)) else '' end;
end $$;

create function place_of(t bytea, part bytea) returns numeric language sql immutable strict
return (select count(*) from generate_series(0, position(part in t) - 1) n
        where n = 0 or get_byte(t, n) not between 128 and 191);

create function replaced(t bytea, old bytea, new bytea) returns bytea language plpgsql immutable strict as $$
begin
    -- A comma after each byte keeps a match from starting in the middle of one.
    return decode(replace(replace(regexp_replace(encode(t, 'hex'), '..', '\&,', 'g'),
                                  regexp_replace(encode(old, 'hex'), '..', '\&,', 'g'),
                                  encode(new, 'hex')), ',', ''), 'hex');
end $$;

create function trimmed(t bytea, marks bytea, job text) returns bytea language plpgsql immutable strict as $$
declare
    mark bytea; before int;
begin
    loop
        before := length(t);
        for mark in select bytes(m) from string_to_table(chars(marks), null) m loop
            if job <> 'rtrim' and substr(t, 1, length(mark)) = mark then t := substr(t, length(mark) + 1); end if;
            if job <> 'ltrim' and substr(t, length(t) - length(mark) + 1) = mark then
                t := substr(t, 1, length(t) - length(mark));
            end if;
        end loop;
        if length(t) = before then return t; end if;
    end loop;
end $$;

create function joined(ts bytea[], between_them bytea) returns bytea language sql immutable
return (select case when drops_empty_joins() then nullif(whole, '') else whole end
        from (select string_agg(t, between_them order by n) from unnest(ts) with ordinality u(t, n)) q(whole));
