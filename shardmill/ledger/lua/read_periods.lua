-- Merges the hashes of periods `first` to `last`, `width` periods to a step. Returns JSON: step number to figures.
local steps, is_peak = {}, {}
for period = args.first, args.last do
  for _, prefix in ipairs(args.prefixes) do
    local fields = redis.call('HGETALL', prefix .. period)
    if #fields > 0 then
      local number = tostring(math.floor(period / args.width))
      local step = steps[number] or {}
      steps[number] = step
      for place = 1, #fields, 2 do
        local name, value = fields[place], fields[place + 1] + 0
        if is_peak[name] == nil then is_peak[name] = string.find(name, '^max:') ~= nil end
        step[name] = is_peak[name] and math.max(step[name] or 0, value) or (step[name] or 0) + value
      end
    end
  end
end
return cjson.encode(steps)
