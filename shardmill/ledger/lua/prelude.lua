-- Runs before every script. ARGV[1] names the keys (see keys.py), ARGV[2] holds the arguments, and blobs follow.
-- Every script may be run twice with the same arguments, as a client does when it loses the reply.
--
-- An open batch is a hash:
--   plan, payload, spec, lane, spooled   what the producer recorded
--   status    waiting | running | unreachable (its bytes must come through Redis) | halted (on_failure: stop)
--   due       when a waiting batch may run, or when a running one's lease ends; Redis's clock, in ms
--   since     when `due` was set
--   holder    the task that claimed it last
--   attempts, deaths, holds
--   kind, problem   why the last attempt gave it back
--   slow_target   the target for which the running attempt has been waiting for long, if any
--   verdict   the records that timed out or crashed a worker, as the first attempt to get that far found them
--   results   what that attempt found in the pieces that it read by reference
--   done      the targets that need no more writing, with what they took and refused
--   written_to   the names of those targets, as a JSON array

local keys, args = cjson.decode(ARGV[1]), cjson.decode(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- Whether a lease or delay that was set at `since` is still running. Redis has only a wall clock. If that has been
-- stepped back to before `since`, the wait counts as over, or it would last as long as the step. Ending a lease early
-- is always safe.
local function is_running(since, ends)
  return tonumber(since or 0) <= now and now < tonumber(ends or 0)
end

local function is_owned(lane)
  return is_running(unpack(redis.call('HMGET', keys.lane .. lane, 'renewed', 'expires')))
end

-- How many batches the host has planned. A ledger from before this was counted has it only by lane.
local function planned_batches()
  local planned = tonumber(redis.call('HGET', keys.host, 'planned'))
  if planned then return planned end
  planned = 0
  for _, lane in ipairs(redis.call('SMEMBERS', keys.lanes)) do
    planned = planned + tonumber(redis.call('HGET', keys.lane .. lane, 'sequence') or 0)
  end
  return planned
end

-- Calls a command with a list of any length. One call for many values is several times faster than a call for each,
-- but Lua can unpack only a few thousand at a time.
local function call_for_all(command, key, values)
  local replies = {}
  for first = 1, #values, 2000 do
    local reply = redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
    for place, each in ipairs(type(reply) == 'table' and reply or {}) do replies[first + place - 1] = each end
  end
  return replies
end

local function open_batch(id, lane, spec, plan, payload)
  redis.call('SADD', keys.open, id)
  redis.call('HSET', keys.batch .. id, 'plan', plan, 'payload', payload, 'spooled', #payload, 'spec', spec,
    'lane', lane, 'status', 'waiting', 'due', 0)
end

-- Figures over time are hashes, named by their period's number since 1970. history.py knows how long each is kept.
--   minute:N                    the plain counters, and peaks as max:<name>
--   metrics:detail:N            a minute's latencies and counters per target
--   metrics:half-hour:N         both of these, rolled up
--   metrics:errors:<seconds>:N  occurrences of each group of exceptions
--   metrics:shards:<seconds>:N  for each shard: "ingest failed bytes lag"
local DAY, ONLY_TOTALS = 86400, {batches = true, scanned = true, already_taken = true}

local function add_counts(key, counts)
  for name, amount in pairs(counts) do
    redis.call('HINCRBY', key, name, amount)
  end
end

local function raise_peak(key, name, value)
  if value > tonumber(redis.call('HGET', key, name) or 0) then redis.call('HSET', key, name, value) end
end

local function add_shard(old, new)
  local a, b, c, d = string.match(old or '0 0 0 0', '(%d+) (%d+) (%d+) (%d+)')
  local ingest, failed, size, lag = string.match(new, '(%d+) (%d+) (%d+) (%d+)')
  return string.format('%d %d %d %d', a + ingest, b + failed, c + size, math.max(tonumber(d), tonumber(lag)))
end

-- Adds figures per shard to a period. A period lists up to 2,000 shards, and adds up the rest under the name ''. To
-- bound Redis's memory, a period with many shards expires sooner: `budget` is the number of entries kept in all.
-- `shards` has their `names`, their `figures` as they are stored, and the `total` of those.
local function record_shards(shards, second, period, budget, longest)
  local key = keys.metrics .. 'shards:' .. period .. ':' .. math.floor(second / period)
  local named, fields, unnamed = redis.call('HLEN', key), {}, {}
  for place, old in ipairs(call_for_all('HMGET', key, shards.names)) do
    local new = shards.figures[place]
    if old or named < 2000 then
      named = named + (old and 0 or 1)
      fields[#fields + 1] = shards.names[place]
      fields[#fields + 1] = old and add_shard(old, new) or new
    else
      unnamed[#unnamed + 1] = new
    end
  end
  call_for_all('HSET', key, fields)
  if #unnamed > 0 then
    local rest = redis.call('HGET', key, '')
    for _, new in ipairs(#fields == 0 and {shards.total} or unnamed) do rest = add_shard(rest, new) end
    named = named + redis.call('HSET', key, '', rest)
  end
  redis.call('EXPIREAT', key, second + math.min(longest, math.floor(budget / named * period)))
end

-- The 500 groups that were seen last keep their newest exception, the spec that it ran under, and five samples.
local function record_exception(exception, prefix, second)
  local group, groups, seen = prefix .. exception.group, keys.metrics .. 'groups', keys.metrics .. 'seen'
  for period, kept in pairs({[60] = 2 * DAY, [1800] = 31 * DAY}) do
    local key = keys.metrics .. 'errors:' .. period .. ':' .. math.floor(second / period)
    local room = prefix == '' and exception.level == 'ERROR' and 100 or 50
    if redis.call('HLEN', key) < room or redis.call('HEXISTS', key, group) == 1 then
      redis.call('HINCRBY', key, group, exception.count)
      redis.call('EXPIREAT', key, second + kept)
    end
  end
  redis.call('HSET', groups, group, (args.spec or '') .. ' ' .. exception.text)
  redis.call('ZADD', seen, second, group)
  if exception.count > 0 then
    redis.call('LPUSH', keys.exceptions, exception.text)
    redis.call('LTRIM', keys.exceptions, 0, 999)
    redis.call('LPUSH', keys.metrics .. 'samples:' .. group, exception.text)
    redis.call('LTRIM', keys.metrics .. 'samples:' .. group, 0, 4)
  end
  if redis.call('ZCARD', seen) > 500 then
    local oldest = redis.call('ZPOPMIN', seen)[1]
    redis.call('HDEL', groups, oldest)
    redis.call('DEL', keys.metrics .. 'samples:' .. oldest)
  end
end

-- Backfills and replays are kept apart in each period, so that they raise no alarm about the live job.
local function record(lane, report)
  local second = math.floor(now / 1000)
  local minute, detail = keys.minute .. math.floor(second / 60), keys.metrics .. 'detail:' .. math.floor(second / 60)
  local rolled = keys.metrics .. 'half-hour:' .. math.floor(second / 1800)
  local prefix = lane == 'live' and '' or 'catch-up:'
  add_counts(keys.totals, report.counts)
  add_counts(keys.counts .. lane, report.counts)
  for name, amount in pairs(report.counts) do
    if not (ONLY_TOTALS[name] or string.find(name, '^miss:')) then
      redis.call('HINCRBY', string.find(name, ':') and detail or minute, prefix .. name, amount)
      redis.call('HINCRBY', rolled, prefix .. name, amount)
    end
  end
  if lane == 'live' then
    add_counts(keys.metrics .. 'latencies', report.latencies)
    add_counts(detail, report.latencies)
    add_counts(rolled, report.latencies)
    for name, value in pairs(report.peaks) do
      raise_peak(minute, 'max:' .. name, value)
      raise_peak(rolled, 'max:' .. name, value)
    end
    if #report.shards.names > 0 then
      record_shards(report.shards, second, 60, 70000, 2 * DAY)
      record_shards(report.shards, second, 3600, 52000, 31 * DAY)
    end
  end
  redis.call('HSET', minute, 'max:time', second)
  redis.call('EXPIREAT', minute, second + 31 * DAY)
  redis.call('EXPIREAT', rolled, second + 31 * DAY)
  redis.call('EXPIREAT', detail, second + 2 * DAY)
  for _, exception in ipairs(report.exceptions) do
    record_exception(exception, prefix, second)
  end
end

