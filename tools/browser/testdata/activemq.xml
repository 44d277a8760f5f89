<broker xmlns="http://activemq.apache.org/schema/core" brokerName="test">
  <destinationInterceptors>
    <virtualDestinationInterceptor>
      <virtualDestinations>
        <compositeQueue name="orders">
          <forwardTo>
            <filteredDestination selector="region = 'eu'" queue="orders.eu"/>
            <filteredDestination selector="region = '&lt;img src=x&gt;'" queue="orders.other"/>
          </forwardTo>
        </compositeQueue>
      </virtualDestinations>
    </virtualDestinationInterceptor>
  </destinationInterceptors>
</broker>
