-- Times: first as sandbox/times.py reads them, and then as SQLite's date functions do.

create function day_of(t text) returns date language plpgsql immutable strict as $$
begin
    return make_date(substr(t, 1, 4)::int, substr(t, 6, 2)::int, substr(t, 9, 2)::int);
exception when datetime_field_overflow then
    return null;
end $$;

-- In UTC, or null for a text that is no time.
create function instant(given bytea) returns timestamp language plpgsql immutable strict as $$
declare
    t text := encode(given, 'escape'); p text[];
begin
    -- The records' own two forms come first, since a pattern that captures is slow.
    if t ~ '^\d{4}-\d\d-\d\d$' then return day_of(t); end if;
    if t ~ '^\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?Z?$' then
        return day_of(t) + rtrim(substr(t, 12), 'Z')::time;
    end if;
    p := regexp_match(t, '^\d{4}-\d\d-\d\d[^\\](\d\d)(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?'
                         '(?:Z|([+-])(\d\d)(?::?(\d\d))?)?$');
    if p is null then
        -- Python reads some of these, such as week dates, and which ones depends on its version.
        if t ~ '^\d{4}-(W\d\d|\d\d-\d\d(.|(\\\d{3})+|\\\\)\d\d[\d:.,]*(\\.*|.?[Z+-].*|\d{6}.*[Z+-].*)?$)' then
            perform uncarried('the time "' || left(t, 40) || '"');
        end if;
        return null;
    end if;
    if p[1] > '23' or p[2] > '59' or p[3] > '59' or p[6]::int * 60 + coalesce(p[7]::int, 0) >= 1440 then
        return null;
    end if;
    return day_of(t) + format('%s:%s:%s.%s0', p[1], coalesce(p[2], '0'), coalesce(p[3], '0'), left(p[4], 6))::time
           - make_interval(mins => coalesce((p[5] || '1')::int * (p[6]::int * 60 + coalesce(p[7]::int, 0)), 0));
end $$;

-- The start of a year or a month, such as 2025-07, or null for any other text.
create function start_of_period(t bytea) returns timestamp language sql immutable
return case when encode(t, 'escape') ~ '^[0-9]{4}(-[0-9]{2})?$' then instant(substr(t || '-01-01'::bytea, 1, 10)) end;

-- Sorts as the collation `instant` does: times in order, and then other texts.
create function instant_key(t bytea) returns bytea language sql immutable
return coalesce(
    '\x00'::bytea || timestamp_send(coalesce(instant(t), start_of_period(t)) + interval '800000 days'),
    '\x01'::bytea || t
);

create function midnight(day timestamp, zone text) returns timestamp language plpgsql set timezone = 'UTC' as $$
declare
    early timestamptz;
begin
    -- `at time zone` would take a name such as CET for a fixed offset.
    perform set_config('timezone', zone, true);
    -- Where the clocks go back to midnight, Python takes the first of the two and PostgreSQL the second.
    early := (day - interval '24 hours')::timestamptz + interval '24 hours';
    return case when early::timestamp = day then early else day::timestamptz end at time zone 'UTC';
end $$;

create function days_between(earlier bytea, later bytea, zone bytea) returns numeric language plpgsql strict as $$
declare
    start timestamp := instant(earlier); finish timestamp := instant(later);
begin
    if start is null or finish is null then
        raise exception 'days_between cannot read "%" as a time',
            left(chars(case when start is null then earlier else later end), 60)
            using hint = 'Give its column a type under `types`, or a format under `formats`.';
    end if;
    if length(earlier) = 10 and length(later) > 10 then start := midnight(start, chars(zone)); end if;
    if length(later) = 10 and length(earlier) > 10 then finish := midnight(finish, chars(zone)); end if;
    return of_float(extract(epoch from finish - start)::float8 / 86400);
end $$;

-- SQLite shows 59.9999 seconds as 59, and rounds them up only when it calculates.
create function ticked(at timestamp) returns timestamp language sql immutable return at::timestamp(3);

create function read_moment(t text) returns timestamp language plpgsql immutable strict as $$
declare
    p text[]; seconds float8; at timestamp; ahead int;
begin
    if t ~ '^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])(T([01]\d|2[0-3]):[0-5]\d:[0-5]\dZ)?$' and t >= '0001' then
        return t::timestamp; -- the usual case, without the slow pattern below
    end if;
    if t ~ '^\d\d:' then t := '2000-01-01 ' || t; end if;
    p := regexp_match(t, '^-?\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])[\sT]*'
                         '(?:([01]\d|2[0-4]):([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?'
                         '\s*(?:[Zz]|([+-])(0\d|1[0-4]):([0-5]\d))?\s*)?$');
    if p is null and number_or_last(bytes(t)) not between 0 and 5373484.5 then return null; end if;
    -- What SQLite makes of 30 February or of 24:00 depends on its version.
    if p is null or t ^@ '-' or p[1] = '24' or day_of(t) is null then
        perform uncarried('the time "' || left(t, 40) || '"');
    end if;
    seconds := coalesce(p[3]::float8, 0) + coalesce(p[4]::float8 / 10::float8 ^ length(p[4]), 0);
    if caps_milliseconds() then seconds := least(seconds, trunc(seconds) + 0.999); end if;
    at := day_of(t) + make_interval(hours => coalesce(p[1]::int, 0), mins => coalesce(p[2]::int, 0))
          + least(trunc(seconds * 1000 + 0.5), trunc(seconds) * 1000 + 999.9) * interval '1 millisecond';
    ahead := (p[5] || '1')::int * (p[6]::int * 60 + p[7]::int);
    return case when ahead <> 0 then ticked(at) - make_interval(mins => ahead) else at end;
end $$;

create function modified(at timestamp, how text) returns timestamp language plpgsql immutable strict as $$
declare
    p text[] := regexp_match(how, '^([+-]?\d+\.?\d*(?:e[+-]?\d+)?|[+-]\.\d+(?:e[+-]?\d+)?)\s+'
                                  '(second|minute|hour|day|month|year)s?$');
    amount float8 := to_float(to_number(bytes(p[1])));
    unit int := array_position('{second,minute,hour,day,month,year}', p[2]);
begin
    if how ~ '^start of (day|month|year)$' then return date_trunc(substr(how, 10), at); end if;
    if how ~ '^weekday [0-6]$' then
        return ticked(at) + make_interval(days => mod(right(how, 1)::int + 7 - extract(dow from ticked(at))::int, 7));
    end if;
    if how ~ '^([+-]?\d+[:-]\d|weekday |(unixepoch|julianday|auto|subsec|subsecond|ceiling|floor)$)' then
        perform uncarried('the modifier "' || left(how, 40) || '"');
    end if;
    if p is null or abs(amount) * ('{1,60,3600,86400,2629746,31556952}'::float8[])[unit] > 4.6427e11 then
        return null;
    end if;
    if unit >= 5 then
        -- A day that the new month lacks runs on into the next, where PostgreSQL would stop at the last.
        at := date_trunc('month', at) + trunc(amount) * ('1 ' || p[2])::interval + (at - date_trunc('month', at));
        amount := amount - trunc(amount);
    end if;
    amount := amount * 1000 * ('{1,60,3600,86400,2592000,31536000}'::float8[])[unit];
    return ticked(at) + (trunc(amount + sign(amount) / 2)::bigint || ' milliseconds')::interval;
end $$;

create function moment(given bytea, modifiers bytea[]) returns timestamp language plpgsql immutable as $$
declare
    words text[] := array(select lower(chars(m)) from unnest(modifiers) m); how text; at timestamp;
begin
    if lower(chars(given)) in ('now', 'subsec', 'subsecond') or words && '{now,localtime,utc}' then
        raise exception 'a date function was given a value that reads this machine''s clock or zone'
            using hint = 'Use :now, the case''s arrival, or :today, its local date.';
    end if;
    at := read_moment(chars(given));
    foreach how in array words loop
        if at >= '10000-01-01' then perform uncarried('a time after the year 9999'); end if;
        at := modified(at, how);
    end loop;
    if at < '0400-01-01' and (cardinality(words) > 0 or at < '0001-01-01') then
        perform uncarried('a time before the year 400');
    end if;
    return case when ticked(at) < '10000-01-01' then at end;
end $$;

create function julian_day(at timestamp) returns numeric language sql immutable
return of_float((extract(epoch from ticked(at)) * 1000 + 210866760000000)::float8 / 86400000);

create function unix_time(at timestamp) returns numeric language sql immutable
return floor(extract(epoch from ticked(at)));

create function formatted(at timestamp, layout bytea) returns bytea language plpgsql immutable strict as $$
declare
    piece text; result text := ''; coded boolean := false;
    day timestamp := case when recounts_late_days() and extract(day from at) > 28 then ticked(at) else at end;
begin
    if layout = '%Y-%m-%d' then return bytes(to_char(day, 'YYYY-MM-DD')); end if;
    foreach piece in array string_to_array(chars(layout), null) loop
        result := result || case when not coded then replace(piece, '%', '') else case piece
            when 'Y' then to_char(day, 'YYYY') when 'm' then to_char(day, 'MM') when 'd' then to_char(day, 'DD')
            when 'H' then to_char(at, 'HH24') when 'M' then to_char(at, 'MI') when 'S' then to_char(at, 'SS')
            when 'j' then to_char(at, 'DDD') when 'w' then extract(dow from ticked(at))::text
            when 's' then unix_time(at)::text
            when 'W' then to_char(div(extract(doy from day) + 7 - extract(isodow from ticked(at)), 7), 'FM00')
            else '%' end end;
        coded := piece = '%' and not coded;
    end loop;
    return bytes(result);
end $$;
