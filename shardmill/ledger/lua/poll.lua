-- One consistent view for a producer, as JSON. The order of the values is that of `View` and `OpenBatch` in views.py.
local lane = redis.call('HMGET', keys.lane .. args.lane, 'sequence', 'begun', 'spec')
local meta = redis.call('HMGET', keys.meta, 'id', 'paused')
local host = redis.call('HMGET', keys.host, 'version', 'outbox', 'forgotten', 'parked_size', 'parked_bytes',
  'parked_written_to')

local slots = 0
for _, worker in ipairs(redis.call('ZRANGEBYSCORE', keys.workers, now, now + args.presence)) do
  slots = slots + tonumber(string.match(worker, '^%d+'))
end

local owned, batches = {live = is_owned('live')}, {}
for _, id in ipairs(redis.call('SMEMBERS', keys.open)) do
  local b = redis.call('HMGET', keys.batch .. id, 'lane', 'status', 'due', 'holder', 'kind', 'problem', 'spooled', 'spec',
    'since', 'written_to')
  if owned[b[1]] == nil then owned[b[1]] = is_owned(b[1]) end
  local state = cjson.encode({
    id, b[1], owned[b[1]], b[2], not is_running(b[9], b[3]), b[4] or '', b[5] or '', b[6] or '', tonumber(b[7]), b[8],
  })
  batches[#batches + 1] = string.format('%s,%s]', string.sub(state, 1, -2), b[10] or '[]')
end

-- The counters are copied as text, because a Lua number cannot hold every integer.
local counts, listed = {}, redis.call('HGETALL', keys.counts .. args.lane)
for place = 1, #listed, 2 do counts[#counts + 1] = cjson.encode(listed[place]) .. ':' .. listed[place + 1] end

local header = cjson.encode({
  meta[1] or '', meta[2] == '1', tonumber(host[1] or 0), tonumber(host[3] or 0), tonumber(host[2] or 0), slots,
  tonumber(lane[1] or 0), lane[2] == '1', lane[3] and redis.call('HEXISTS', keys.specs, lane[3]) == 1 and lane[3] or '',
  planned_batches(), redis.call('HLEN', keys.results), owned.live,
})
local first = string.match(redis.call('LINDEX', keys.parked, 0) or '', '%S*')
local parked = string.format('[%d,%s,%s,"%s",%s]', redis.call('LLEN', keys.parked), host[4] or '0', host[5] or '0', first,
  first ~= '' and host[6] or '[]')
return string.sub(header, 1, -2) .. ',' .. parked .. ',[' .. table.concat(batches, ',') .. '],{'
  .. table.concat(counts, ',') .. '}]'
